"""Whether a span's writer is alive, when host names change and machines look alike."""

import ast
import os
import shutil
import subprocess

import pytest
from msgspec.structs import replace
from support import python

from afterlog.model.records import Process
from afterlog.storage import linux, liveness

RENAMED = """
    import os
    real = os.uname()
    os.uname = lambda: os.uname_result((real[0], "cafe-wifi", *real[2:]))
"""


def test_an_open_run_is_followed_across_a_change_of_host_name(store):
    code = RENAMED + "    with afterlog.span('job'): print(flush=True); input()"
    with subprocess.Popen(python(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert (store.run().host, store.run().status) == ("cafe-wifi", "running")
        writer.kill()
    assert store.run().status == "crashed"


@pytest.mark.parametrize(
    ("differences", "status"),
    [
        ({"host": "renamed"}, "running"),
        ({"host": "renamed", "machine": None}, "running"),
        ({"host": "renamed", "boot": "0ld"}, "crashed"),
        ({"host": "renamed", "started": 1}, "crashed"),
        ({"machine": None, "boot": "0ld"}, "crashed"),
        ({"machine": "same name, other machine", "boot": "0ld"}, "unfinished"),
        ({"host": "other", "machine": None, "boot": "0ld"}, "unfinished"),
        ({"host": "container", "machine": None, "pid_ns": 7}, "unfinished"),
    ],
)
def test_a_writer_that_differs_from_this_process(differences, status, monkeypatch):
    me = replace(liveness.this_process(), machine="mine")
    monkeypatch.setattr(liveness, "this_process", lambda: me)
    assert liveness.liveness(replace(me, **differences)) == status


def test_a_container_does_not_go_by_the_machine_id_of_its_image(monkeypatch):
    monkeypatch.setattr(linux, "pid_namespace", lambda: 4026532201)
    assert linux.machine_id() is None


def test_a_mac_still_asks_about_a_writer_that_named_only_host_and_pid(monkeypatch):
    me = replace(liveness.this_process(), pid_ns=None)
    monkeypatch.setattr(liveness, "this_process", lambda: me)
    assert liveness.liveness(Process(me.host, os.getpid())) == "running"


MACOS_LIBC = r"""
#include <stdint.h>
#include <string.h>
struct kinfo_proc {
    struct { int64_t seconds; int32_t microseconds; } p_starttime;
    void *p_vmspace, *p_sigacts; int p_flag; char p_stat; int p_pid;
    char middle[199], p_comm[17], more[300]; int e_ppid; char rest[84];
};
int gethostuuid(char *id, const long *wait) { memset(id, 0xab, 16); return !wait[1]; }
int sysctlbyname(const char *name, char *old, size_t *size, void *new, size_t new_size) {
    if (strcmp(name, "kern.bootsessionuuid") || *size < 37 || new || new_size) return -1;
    strcpy(old, "5E6FFEBE-0000-4000-8000-000000000000");
    return 0;
}
int sysctl(int *name, unsigned count, struct kinfo_proc *old, size_t *size, void *new, size_t n) {
    static const char args[] = "\2\0\0\0/a=b/node\0\0\0node\0--yolo=1\0AFTERLOG=0\0A_B=c=d\0";
    if (count == 3 && name[1] == 49) { memcpy(old, args, *size = sizeof args); return 0; }
    if (count != 4 || name[0] != 1 || name[1] != 14 || name[2] != 1 || *size < sizeof *old)
        return -1;
    if (name[3] == 404) { *size = 0; return 0; }
    *old = (struct kinfo_proc){{1700000000, name[3]}, .p_stat = name[3] == 13 ? 5 : 2};
    strcpy(old->p_comm, "zsh");
    old->e_ppid = 7;
    return 0;
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_calls_to_macos_against_a_library_with_its_declarations():
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "libc.so"]
    subprocess.run(build, input=MACOS_LIBC, text=True, check=True)
    code = """
        import ctypes
        from afterlog.storage import macos
        macos._libc = ctypes.CDLL("./libc.so")
        infos = [info and tuple(info) for info in map(macos.process_info, (12, 13, 404))]
        print([macos.machine_id(), macos.boot_id()[:8], *infos, macos.environment(12)])"""
    assert ast.literal_eval(subprocess.check_output(python(code), text=True)) == [
        *("ab" * 16, "5e6ffebe"),
        (12, 7, b"zsh", 1700000000_000012, False),
        (13, 7, b"zsh", 1700000000_000013, True),
        None,
        [b"AFTERLOG=0", b"A_B=c=d"],
    ]
