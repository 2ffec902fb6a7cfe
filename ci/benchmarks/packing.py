"""`package` of a variant that bundles CUDA 10.1 and cuDNN 7 in all four formats."""

import itertools
import json
import shutil
from pathlib import Path

from measure import CACHE, Row, clear, medians, run, seconds, tensor_core, timed

FORMATS = ("archive", "jar", "wheel", "image")
VARIANT = ("--variant", "gpu-cu101")
# The files of each format lie in a folder of its name.
PEERS = """set -e; mkdir out
    jar cf out/a.jar -C jar .
    wheel pack wheel --dest-dir out
    tar czf out/a.tar.gz -C archive .
    umoci init --layout out/oci; umoci new --image out/oci:a; umoci insert --rootless --image out/oci:a image /"""
# OpenSSL serves `wheel`, and umoci is in Go. `jar` and `tar` take no digest.
PEERS_WITHOUT_SHA = 'export OPENSSL_ia32cap=":~0x20000000" GODEBUG=cpu.sha=off\n' + PEERS


def without_sha(work: Path) -> tuple[str, ...] | None:
    """Returns the words that start a program with the SHA instructions hidden, or None if this machine cannot."""
    flags = Path("/proc/cpuinfo").read_text().split()
    if "sha_ni" not in flags:
        return ()
    if "cpuid_fault" not in flags:
        return None
    run(work, "cc", "-shared", "-fPIC", Path(__file__).with_name("without-sha.c"), "-o", "without-sha.so")
    return ("env", f"LD_PRELOAD={work / 'without-sha.so'}")


def bundling(folder: Path) -> Path:
    matrix = tensor_core(folder) / "matrix.toml"
    tables = "".join(f'[{table}]\nruntime = "bundled"\n' for table in ("archive", "wheel", "maven"))
    matrix.write_text(matrix.read_text().replace("[maven]\n", tables))
    return folder


def packages(project: Path) -> dict[str, Path]:
    artifacts = json.loads((project / "dist/manifest.json").read_text())["artifacts"]
    return {it["kind"]: project / "dist" / it["path"] for it in artifacts if it["variant"] and it["kind"] in FORMATS}


def package(project: Path, version: str, *, cold: bool, wrapper: tuple[str, ...] = ()) -> float:
    """The variant is built and tested beforehand, as the peers build nothing either."""
    arguments = (*VARIANT, "--set-version", version)
    # With other variables, `package` would run the tests again.
    run(project, *wrapper, "xtask-dist", "test", *arguments)
    clear(*((CACHE / "streams", CACHE / "memos", project / "dist/packages") if cold else ()))
    return timed(project, *wrapper, "xtask-dist", "package", *arguments)


def unpack(project: Path, peers: Path) -> None:
    ours = packages(project)
    for kind in ("jar", "wheel"):
        shutil.unpack_archive(ours[kind], peers / kind, "zip")
    for kind, folder in (("archive", "archive"), ("image", "layout")):
        (peers / folder).mkdir()
        run(peers / folder, "tar", "xf", ours[kind])
    (peers / "image").mkdir()
    for layer in json.loads((peers / "layout/manifest.json").read_text())[0]["Layers"]:
        run(peers / "image", "tar", "xf", peers / "layout" / layer)


def size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())


def speed(work: Path) -> list[Row]:
    project, peers = bundling(work / "project"), work / "peers"
    versions = (f"1.5.{patch}" for patch in itertools.count())
    package(project, next(versions), cold=True)
    unpack(project, peers)

    def of_peers(script: str) -> float:
        clear(peers / "out")
        return timed(peers, "sh", "-c", script)

    commands = {
        "cold": lambda: package(project, next(versions), cold=True),
        "bumped": lambda: package(project, next(versions), cold=False),
        "pigz": lambda: of_peers("mkdir out; pigz -c archive/*/lib/lib*.so.* >out/a.gz"),
        "peers": lambda: of_peers(PEERS),
    }
    masking = without_sha(work)
    if masking is not None:
        commands["cold without SHA"] = lambda: package(project, next(versions), cold=True, wrapper=masking)
        commands["peers without SHA"] = lambda: of_peers(PEERS_WITHOUT_SHA)
    times = medians(3, commands)
    ours, theirs = sum(path.stat().st_size for path in packages(project).values()), size(peers / "out")

    def faster(what: str, name: str, goal: int, peers: str = "peers") -> Row:
        if name not in times:
            return Row(what, "not run: this machine cannot hide them")
        ratio = times[peers] / times[name]
        beside = f"the four tools: {seconds(times[peers])}"
        return Row(what, seconds(times[name]), beside, f"{ratio:.1f} times faster", f"{goal} times", ratio >= goal)

    return [
        faster(f"`package` of {size(peers / 'archive') / 1e6:.0f} MB, nothing compressed yet", "cold", 7),
        Row(
            "The same",
            seconds(times["cold"]),
            f"`pigz`, once: {seconds(times['pigz'])}",
            f"{times['cold'] / times['pigz']:.2f} of its time",
        ),
        faster("The same without SHA instructions", "cold without SHA", 7, "peers without SHA"),
        Row(
            "The size of the four packages",
            f"{ours / 1e6:.0f} MB",
            f"the four tools: {theirs / 1e6:.0f} MB",
            f"{ours / theirs - 1:+.1%}",
            "at most +3%",
            ours <= theirs * 1.03,
        ),
        faster("`package` after a version bump", "bumped", 20),
    ]


def add_copies(project: Path, count: int) -> None:
    """Bundles each library `count` more times. A copy ends in other bytes, so that it shares no stream."""
    (project / "copies/lib").mkdir(parents=True)
    run(project, "tar", "xf", packages(project)["archive"], "--strip-components=1", "--wildcards", "*/lib/libcu*")
    names = []
    for library, number in itertools.product(sorted((project / "lib").iterdir()), range(count)):
        names.append(library.name.replace(".so", f"_copy{number}.so"))
        shutil.copy(library, project / "copies/lib" / names[-1])
        with (project / "copies/lib" / names[-1]).open("a") as copy:
            copy.write(str(number))
    value = f'[variants.copies.all]\nlabel = ""\npath = "copies"\nruntime-libs = {json.dumps(names)}\n'
    matrix = project / "matrix.toml"
    matrix.write_text(matrix.read_text().replace("[matrix]\n", '[matrix]\ncopies = ["all"]\n') + value)


def memory(work: Path) -> list[Row]:
    project = bundling(work / "project")

    def peak(version: str, *, cold: bool) -> float:
        # A new file among the sources would start the compiler, whose memory would count.
        report = work / "peak"
        package(project, version, cold=cold, wrapper=("time", "--format=%M", f"--output={report}"))
        return int(report.read_text()) / 1024

    # Compiles the Java loader, so that the JDK's memory is not taken for ours.
    run(project, "xtask-dist", "package", *VARIANT)
    small = (peak("1.5.0", cold=True), peak("1.5.1", cold=False))
    before = packages(project)["jar"].stat().st_size
    add_copies(project, 9)
    large = peak("1.5.2", cold=True)
    growth = packages(project)["jar"].stat().st_size / before
    # Two releases of this size would need 25 GB more.
    clear(project / "dist/packages")
    peaks = zip(("nothing compressed yet", "after a version bump"), small, (large, peak("1.5.3", cold=False)))
    clear(CACHE / "streams")
    return [
        Row(
            f"Peak memory at {growth:.0f} times the size, {when}",
            f"{more:.0f} MiB",
            f"at the first size: {less:.0f} MiB",
            f"{more / less:.2f} times",
            "under 256 MiB, flat",
            max(less, more) < 256 and more < 2 * less,
        )
        for when, less, more in peaks
    ]
