"""Programs to run on a preloaded allocator. Each returns a result that no allocator should change."""

import contextlib
import os
import pathlib
import random
import re
import shutil
import subprocess
import tempfile
import time

HERE = pathlib.Path(__file__).resolve().parent
INPUTS = HERE / "inputs"
PYTHON = "/usr/bin/python3"
TIMEOUT = 300
REDIS_COMMANDS = 900_000
GIT = ["git", "-C", "repository", "-c", "user.name=a", "-c", "user.email=a@localhost"]


def output(*command, **options):
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, timeout=TIMEOUT, **options
    ).stdout


class Allocator:
    """Runs one program on a library, or on glibc if there is none, and keeps what that cost.

    With a `core`, the program is pinned to it, and its `seconds` are CPU time and not elapsed time.
    """

    def __init__(self, library, core=None):
        # Some builds of other allocators have only their own names, and would leave glibc at work.
        if library and not re.search(rb" malloc\b", output("nm", "-D", "--defined-only", library)):
            raise ValueError(f"{library} does not define malloc")
        self.library, self.core = library, core
        self.seconds = self.peak_mib = None
        # Several may run at once, so each has its own files.
        self.folder = pathlib.Path(tempfile.mkdtemp(dir="."))

    @contextlib.contextmanager
    def start(self, *command, **options):
        setting = ["PYTHONMALLOC=malloc", "PYTHONHASHSEED=0", f"LD_PRELOAD={self.library or ''}"]
        errors, peak = self.folder / "errors", self.folder / "peak"
        pin = [] if self.core is None else ["taskset", "-c", str(self.core)]
        # A child's peak starts at its parent's size, so a small program has to be the parent.
        wrappers = [*pin, "timeout", str(TIMEOUT), "time", "-f", "%M", "-o", peak, "env", *setting]
        began = time.perf_counter()
        with open(errors, "wb") as stderr:
            with subprocess.Popen([*wrappers, *command], stderr=stderr, **options) as process:
                try:
                    yield process
                except BaseException:
                    process.terminate()
                    raise
                _, status, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(status)
        self.seconds = usage.ru_utime + usage.ru_stime if pin else time.perf_counter() - began
        complaints = errors.read_text(errors="replace")
        if process.returncode != 0 or "cannot be preloaded" in complaints:
            raise RuntimeError(f"{command[0]} failed on {self.library}:\n{complaints[-2000:]}")
        self.peak_mib = int(peak.read_text()) / 1024

    def run(self, *command):
        with tempfile.TemporaryFile() as out:
            with self.start(*command, stdout=out):
                pass
            out.seek(0)
            return out.read()


@contextlib.contextmanager
def workplace():
    """Works in a scratch folder that has what the programs need."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        output("c++", "-std=c++17", "-O2", "-pthread", INPUTS / "threads.cpp", "-o", "threads")
        # Without -fno-builtin, the compiler removes a malloc that is freed at once.
        output("cc", "-O2", "-fno-builtin", "-pthread", INPUTS / "calls.c", "-o", "calls")
        make_repository()
        make_redis_commands()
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


def make_redis_commands():
    """SETs of 16 bytes to 1 KiB over 300,000 keys, with ZADDs and HSETs among them, in Redis's protocol."""
    draw = random.Random(1).random

    def value(doublings):
        return b"v" * int(16 * 2 ** (doublings * draw()))

    def command(*words):
        return b"*%d\r\n" % len(words) + b"".join([b"$%d\r\n%s\r\n" % (len(it), it) for it in words])

    with open("commands", "wb") as file:
        for _ in range(REDIS_COMMANDS // 6):
            for _ in range(4):
                file.write(command(b"SET", b"key:%d" % (300_000 * draw()), value(6)))
            file.write(command(b"ZADD", b"ranks", b"%d" % (1e6 * draw()), b"member:%d" % (100_000 * draw())))
            file.write(command(b"HSET", b"hash:%d" % (10_000 * draw()), b"field:%d" % (10 * draw()), value(2)))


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


class Redis:
    """A server on a socket in its allocator's folder, and its clients."""

    def __init__(self, on):
        self.on = on

    def ask(self, *words, **options):
        client = ["redis-cli", "-s", self.on.folder / "socket", *words]
        return output(*client, stderr=subprocess.DEVNULL, **options)

    def wait_for(self, text):
        for _ in range(6000):
            with contextlib.suppress(subprocess.CalledProcessError):
                if text in self.ask("info", "persistence"):
                    return
            time.sleep(0.005)
        raise TimeoutError(f"Redis never said {text}")

    def cpu_seconds(self):
        return sum(map(float, re.findall(rb"used_cpu_(?:sys|user):([\d.]+)", self.ask("info", "cpu"))))

    @contextlib.contextmanager
    def running(self):
        # The server moves to `--dir` before it opens its socket.
        server = ["redis-server", "--dir", self.on.folder, "--port", "0", "--unixsocket", "socket", "--save", ""]
        with self.on.start(*server, "--enable-debug-command", "local", stdout=subprocess.DEVNULL):
            self.wait_for(b"loading:0")
            yield self
            self.ask("shutdown", "nosave")


def redis(on):
    """Pipelined writes. Only the server's CPU time during them counts."""
    with Redis(on).running() as server, open("commands", "rb") as commands:
        before = server.cpu_seconds()
        report = server.ask("--pipe", stdin=commands)
        seconds = server.cpu_seconds() - before
        result = server.ask("dbsize"), server.ask("debug", "digest-value", "key:1", "hash:1")
    assert b"errors: 0, replies: %d" % REDIS_COMMANDS in report, report
    on.seconds = seconds
    return result


def redis_snapshot(on):
    """Fills a database, and reads it back from a forked child's snapshot."""
    with Redis(on).running() as server:
        server.ask("debug", "populate", "50000", "key", "100")
        server.ask("bgsave")
        server.wait_for(b"rdb_bgsave_in_progress:0")
        result = server.ask("debug", "reload", "nosave"), server.ask("dbsize"), server.ask("debug", "digest")
    assert result[:2] == (b"OK\n", b"50000\n"), result
    return result


def pairs(on):
    return on.run("./calls", "pairs")


def usable(on):
    return on.run("./calls", "usable")


def mixed(on):
    return on.run("./calls", "mixed")


def messages(on):
    return on.run("./threads", "messages")


def churn(on):
    return on.run("./threads", "churn")


SINGLE_THREADED = [python, lua, gxx, git, sqlite, redis, pairs, usable]
PROGRAMS = {each.__name__: each for each in [*SINGLE_THREADED, rocksdb, messages, churn, mixed]}
