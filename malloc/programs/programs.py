"""Programs to run on a preloaded allocator. Each returns a result that no allocator should change."""

import contextlib
import os
import pathlib
import re
import shutil
import socket
import subprocess
import tempfile
import time

HERE = pathlib.Path(__file__).resolve().parent
INPUTS = HERE / "inputs"
PYTHON = "/usr/bin/python3"
TIMEOUT = 300
GIT = ["git", "-C", "repository", "-c", "user.name=a", "-c", "user.email=a@localhost"]


def output(*command, **options):
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, timeout=TIMEOUT, **options
    ).stdout


class Allocator:
    """Runs one program on a library, or on glibc if there is none, and keeps what that cost."""

    def __init__(self, library):
        # Some builds of other allocators have only their own names, and would leave glibc at work.
        if library and not re.search(rb" malloc\b", output("nm", "-D", "--defined-only", library)):
            raise ValueError(f"{library} does not define malloc")
        self.library = library
        self.seconds = self.peak_mib = None

    @contextlib.contextmanager
    def start(self, *command, **options):
        setting = ["PYTHONMALLOC=malloc", "PYTHONHASHSEED=0", f"LD_PRELOAD={self.library or ''}"]
        # A child's peak starts at its parent's size, so a small program has to be the parent.
        wrappers = ["timeout", str(TIMEOUT), "time", "-f", "%M", "-o", "peak", "env", *setting]
        began = time.perf_counter()
        with open("errors", "wb") as errors:
            with subprocess.Popen([*wrappers, *command], stderr=errors, **options) as process:
                try:
                    yield process
                except BaseException:
                    process.terminate()
                    raise
        self.seconds = time.perf_counter() - began
        complaints = pathlib.Path("errors").read_text(errors="replace")
        if process.returncode != 0 or "cannot be preloaded" in complaints:
            raise RuntimeError(f"{command[0]} failed on {self.library}:\n{complaints[-2000:]}")
        self.peak_mib = int(pathlib.Path("peak").read_text()) / 1024

    def run(self, *command):
        with open("output", "wb") as out, self.start(*command, stdout=out):
            pass
        return pathlib.Path("output").read_bytes()


@contextlib.contextmanager
def workplace():
    """Works in a scratch folder that has what the programs need."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        output("c++", "-std=c++17", "-O2", "-pthread", INPUTS / "threads.cpp", "-o", "threads")
        make_repository()
        yield


def make_repository():
    """A history in which each commit drops other lines from some of Python's library."""
    library = pathlib.Path(os.__file__).parent
    files = {path.name: path.read_bytes().splitlines(True) for path in sorted(library.glob("[a-f]*.py"))}
    stream = []
    for commit in range(40):
        stream.append(b"commit refs/heads/main\ncommitter a <a@localhost> %d +0000\ndata 0\n" % commit)
        for name, lines in files.items():
            text = b"".join(line for number, line in enumerate(lines) if number % 41 != commit)
            stream.append(b"M 644 inline %s\ndata %d\n%s\n" % (name.encode(), len(text), text))
    output("git", "init", "-q", "-b", "main", "repository")
    output(*GIT, "fast-import", "--quiet", input=b"".join(stream))


def python(on):
    return on.run(PYTHON, INPUTS / "parse.py")


def lua(on):
    return on.run("lua5.4", INPUTS / "trees.lua")


def gxx(on):
    source = HERE.parent / "examples/server.cpp"
    return on.run("g++", "-std=c++17", "-S", f"-I{HERE.parent}/include", source, "-o", "-")


def git(on):
    return on.run(*GIT, "log", "--patch", "--stat", "--histogram")


def sqlite(on):
    return on.run("sqlite3", ":memory:", f".read {INPUTS / 'orders.sql'}")


def rocksdb(on):
    shutil.rmtree("rocks", ignore_errors=True)
    report = on.run(
        "db_bench", "--db=rocks", "--benchmarks=fillrandom,readrandom,seekrandom", "--num=100000",
        "--reads=30000", "--seed=1", "--write_buffer_size=4000000", "--disable_wal",
    )
    found = re.findall(rb"\(\d+ of \d+ found\)", report)
    assert len(found) == 2, report
    return found, output("ldb", "--db=rocks", "--hex", "scan")


def redis(on):
    """Fills one database, loads another, and then reads the first back from a forked child's snapshot."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = str(spare.getsockname()[1])
    address = ["-h", "127.0.0.1", "-p", port]

    def ask(*words):
        return output("redis-cli", *address, *words, stderr=subprocess.DEVNULL)

    def wait_for(text):
        for _ in range(6000):
            with contextlib.suppress(subprocess.CalledProcessError):
                if text in ask("info", "persistence"):
                    return
            time.sleep(0.005)
        raise TimeoutError(f"Redis never said {text}")

    pathlib.Path("dump.rdb").unlink(missing_ok=True)
    server = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--hz", "100"]
    with on.start(*server, "--enable-debug-command", "local", stdout=subprocess.DEVNULL):
        wait_for(b"loading:0")
        ask("debug", "populate", "50000", "key", "100")
        output(
            "redis-benchmark", *address, "--dbnum", "1", "-q", "-n", "100000", "-r", "100000", "-d", "100",
            "-c", "8", "-P", "64", "-t", "set,get,lpush,lpop,sadd,hset,zadd",
        )
        ask("-n", "1", "flushdb")
        ask("bgsave")
        wait_for(b"rdb_bgsave_in_progress:0")
        result = ask("debug", "reload", "nosave"), ask("dbsize"), ask("debug", "digest")
        ask("shutdown", "nosave")
    assert result[:2] == (b"OK\n", b"50000\n"), result
    return result


def messages(on):
    return on.run("./threads", "messages")


def churn(on):
    return on.run("./threads", "churn")


PROGRAMS = {each.__name__: each for each in [python, lua, gxx, git, sqlite, rocksdb, redis, messages, churn]}
