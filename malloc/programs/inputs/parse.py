"""Parses and compiles a part of the standard library, and takes its trees through JSON."""

import ast
import json
import pathlib
import zlib


def plain(node):
    if isinstance(node, ast.AST):
        return {name: plain(value) for name, value in ast.iter_fields(node)}
    return [plain(each) for each in node] if isinstance(node, list) else repr(node)


kept = []
for path in sorted(pathlib.Path(ast.__file__).parent.glob("[a-f]*.py")):
    tree = ast.parse(path.read_bytes())
    text = json.dumps(plain(tree))
    kept.append((tree, json.loads(text)))
    print(path.name, zlib.crc32(text.encode()), compile(tree, path.name, "exec").co_names)
