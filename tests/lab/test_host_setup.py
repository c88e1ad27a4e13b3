"""Drivers from packages, kernel arguments and scripts: Debian with real apt, the other systems with recorders."""

import platform

import pytest

from gpuyard.host.reboot import current_boot
from gpuyard.lab.apt_repositories import Package, write_nvidia_mirror, write_repository
from gpuyard.lab.driver_files import saying
from gpuyard.waiting import Failure
from support.own_hosts import SCRIPTS
from support.unbooted_host import MEMBER, POOL, SECURE_BOOT, SWITCH, UnbootedHost

DRIVER, KERNEL = f"{POOL}.gpu.driver", platform.release()
NVIDIA = "https://developer.download.nvidia.com/compute/cuda/repos"


@pytest.fixture(scope="module")
def mirror(host_tools, tmp_path_factory):
    write_nvidia_mirror(folder := tmp_path_factory.mktemp("mirror"))
    return folder


@pytest.fixture
def new_host(host_tools, tmp_path):
    return lambda edits: UnbootedHost(host_tools, tmp_path / "host", edits)


@pytest.fixture
def debian(new_host, mirror):
    return new_host({DRIVER: {"source": "packages"}, "mirrors.nvidiaPackages": {"path": str(mirror)}})


def installed(host):
    listed = host.run("dpkg-query -W -f '${db:Status-Abbrev} ${Package} ${Version}\\n' '*nvidia*' || true")
    return {row[1]: (row[0], row[2]) for row in map(str.split, listed.splitlines()) if row[0][1] == "i"}


def test_real_apt_pins_and_holds_one_version_through_each_change(debian):
    debian.edit({f"{DRIVER}.version": "580.95.05"})
    assert debian.prepare()
    driver = ("nvidia-kernel-open-dkms", "nvidia-driver-cuda", "libnvidia-ml1", "nvidia-persistenced")
    toolkit = {name: its for name, its in installed(debian).items() if "container" in name}
    assert (len(toolkit), set(toolkit.values())) == (4, {("hi", "1.20.0-1")})
    assert installed(debian) == toolkit | dict.fromkeys(driver, ("hi", "580.95.05-1"))
    assert (debian.due(), "nvidia" in debian.run("apt-cache policy")) == (set(), False)

    debian.edit({f"{DRIVER}.version": "580"})
    assert not debian.prepare()
    assert installed(debian)["libnvidia-ml1"] == ("hi", "580.95.05-1")

    debian.edit({f"{DRIVER}.version": "590"})
    debian.staged()
    assert installed(debian)["libnvidia-ml1"] == ("hi", "580.95.05-1")
    assert debian.prepare()
    debian.edit({f"{DRIVER}.version": "580", f"{DRIVER}.modules": "proprietary"})
    assert debian.prepare()
    assert installed(debian) == toolkit | dict.fromkeys(("nvidia-kernel-dkms", *driver[1:]), ("hi", "580.126.20-1"))
    assert "Open" not in debian.run("cat /proc/driver/nvidia/version")


def test_a_host_without_nouveau_needs_no_reboot(debian):
    debian.put({"boot/initrd.img": "blacklist nouveau\n"})
    debian.boot()
    assert not debian.prepare()


@pytest.mark.parametrize(
    ("edits", "files", "words"),
    [
        ({f"{DRIVER}.version": "595"}, {}, r"packages-unavailable.* it has: 580.95.05 580.126.20 590.48.01"),
        ({f"{DRIVER}.toolkitVersion": "1.19.0"}, {}, r"(?s)packages-unavailable.*1.19.0-1"),
        ({}, {"etc/apt/sources.list": ""}, r"(?s)packages-unavailable.*linux-headers"),
        ({"mirrors.nvidiaPackages.path": "/"}, {}, r"mirror-incomplete.* cuda/debian12/x86_64"),
        ({}, {"etc/os-release": "ID=debian\nVERSION_ID=13\n"}, r"packages-unavailable.* start at the branch 590"),
        ({}, {"usr/bin/nvidia-uninstall": "#!/bin/sh\n"}, "driver-from-installer"),
        ({}, SECURE_BOOT, r"was not changed:\n- .secure-boot.* /var/lib/dkms/mok.pub.*mokutil --import"),
    ],
    ids=["version", "toolkit", "headers", "mirror", "system", "installer", "secure-boot"],
)
def test_what_cannot_be_installed_is_named_before_anything_is(debian, edits, files, words):
    debian.edit(edits)
    debian.put(files)
    with pytest.raises(Failure, match=words):
        debian.staged()
    assert installed(debian) == {}


def test_a_repository_with_another_key_is_not_used(debian, tmp_path):
    write_nvidia_mirror(other := tmp_path / "other")
    (other / "cuda/debian12/x86_64/3bf863cc.pub").write_text("")
    debian.edit({"mirrors.nvidiaPackages.path": str(other)})
    with pytest.raises(Failure, match=r"(?s)packages-unavailable.*not signed"):
        debian.staged()


def test_an_install_that_fails_is_done_again(debian):
    debian.record(dkms="echo no compiler; exit 1")
    with pytest.raises(Failure, match=r"(?s)packages-failed.*no compiler"):
        debian.prepare()
    assert debian.due() == {"packages"}


def test_an_install_that_was_killed_inside_dpkg_is_resumed(debian):
    debian.staged()
    debian.run("dpkg --unpack /var/lib/gpuyard/mirror/cuda/debian12/x86_64/nvidia-driver-cuda_580.126.20*.deb")
    debian.put({"var/lib/dpkg/updates/0000": "", "var/lib/gpuyard/prepared": "packages (unfinished)\n"})
    debian.prepare()
    assert (installed(debian)["nvidia-driver-cuda"], debian.due()) == (("hi", "580.126.20-1"), set())


def kernel_series(name, version):
    both = f"linux-image-{name} (= {version}), linux-headers-{name} (= {version})"
    parts = [Package(f"linux-{part}-{name}", version) for part in ("image", "headers")]
    return [Package(f"linux-{name}", version, relations={"Depends": both}), *parts]


def test_the_hosts_kernels_and_its_holds_stay_and_headers_come_only_at_a_kernels_own_version(debian):
    def offer(folder, *series):
        write_repository(debian.root / folder, [package for each in series for package in kernel_series(*each)])
        debian.put({"etc/apt/sources.list.d/kernels.list": f"deb [trusted=yes] file:/{folder} /\n"})

    names = ("generic", "nvidia", "offered", "gone")
    offer("then", *((name, "1") for name in names))
    debian.run("apt-get -q update; apt-get -qy install linux-generic linux-nvidia linux-image-{offered,gone}")
    debian.run("apt-mark hold linux-nvidia")
    offer("now", ("offered", "1"), *((name, "2") for name in names))
    listing = "dpkg-query -W -f '${db:Status-Abbrev}${Package} ${Version}\\n' 'linux-*' | grep '^.i'"
    before = set(debian.run(listing).splitlines())
    debian.prepare()
    added = {"ii linux-headers-offered 1", f"ii linux-headers-{KERNEL} 1"}
    assert set(debian.run(listing).splitlines()) == before | added


def test_a_change_that_fails_leaves_the_driver_held(debian):
    debian.prepare()
    debian.edit({f"{DRIVER}.version": "590"})
    setup = debian.staged()
    debian.record(**{"apt-get": "exit 100"})
    with pytest.raises(Failure, match="packages-failed"):
        setup.apply()
    assert {state for state, _ in installed(debian).values()} == {"hi"}


OURS = "file:///var/lib/gpuyard/mirror/cuda/debian12/x86_64"
STANZA = "Types: deb\nURIs: {}\nSuites: /\nTrusted: yes\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.list", f"deb [trusted=yes] {OURS} /\ndeb [trusted=yes] file:/opt/lab/debian / # not {NVIDIA}\n"),
        ("a.sources", f"{STANZA.format(OURS)}\n# not {NVIDIA}\n{STANZA.format('file:/opt/lab/debian')}"),
    ],
    ids=["list", "sources"],
)
def test_only_nvidias_entries_are_left_out_of_the_hosts_sources(debian, name, text):
    debian.put({"etc/apt/sources.list": "", f"etc/apt/sources.list.d/{name}": text})
    debian.staged()
    kept = debian.run(f"cat /var/lib/gpuyard/apt/sources/host-{name}")
    assert ("file:/opt/lab/debian" in kept, OURS in kept) == (True, False)


def test_a_part_is_done_again_only_for_a_fault_that_it_can_mend_and_in_a_roll_that_prepared(debian):
    def due_after(words, rebooted):
        with pytest.raises(Failure, match=words):
            debian.staged().verify(current_boot(debian.shell), rebooted)
        return set(debian.run("sed -n 's/ (unfinished).*//p' /var/lib/gpuyard/prepared").split())

    debian.edit({f"{POOL}.prepare.kernelArgs": ["a=1"]})
    debian.prepare()
    debian.put(MEMBER | {"usr/local/sbin/nvidia-smi": "#!/bin/sh\nexit 15\n"})
    assert due_after("smi-failed", rebooted=True) == set()
    debian.run("rm /usr/bin/nvidia-ctk; echo ro >/opt/lab/cmdline")
    assert due_after("(?s)kernel-args.*toolkit-missing", rebooted=False) == set()
    assert due_after("toolkit-missing", rebooted=True) == {"packages", "kernel_args"}


APT = {
    "apt-cache": 'echo "$2 | 580.126.20-0ubuntu1 | x"; echo "$2 | 590.48.01-1 | x"',
    "apt-get": '[[ $* != *" install "* || $* == *download-only* ]] || echo "$*" >/installed',
    "dpkg-query": "for p in $(cat /installed); do echo installed $p 580.126.20-1; echo installed $p 590.48.01-1; done",
}
DNF = {
    "dnf": (SCRIPTS / "dnf_answers.sh").read_text(),
    "rpm": "[[ $1 == -qa ]] && echo nvidia-driver-cuda 580.126.20",
}
TOOLKIT = "nvidia-container-toolkit nvidia-container-toolkit-base libnvidia-container-tools libnvidia-container1"
EL9 = f"kernel-devel-{KERNEL} kernel-devel-matched-{KERNEL} kernel-headers"
EL9_OPEN = f"kmod-nvidia-open-dkms-580.126.20 nvidia-driver-cuda-580.126.20 {EL9}"
DEBIAN = f"nvidia-kernel-open-dkms nvidia-driver-cuda linux-headers-{KERNEL}"


CODEREADY = "codeready-builder-for-rhel-9-x86_64"
REPOSITORIES = {
    "rocky": ["baseos", "crb", "crb-source"],
    "rhel": [f"{CODEREADY}-{kind}" for kind in ("debug-rpms", "eus-rpms", "rpms", "source-rpms")],
}


def recorded(new_host, system, edits=None, hardware=None, files=None):
    host = new_host({DRIVER: {"source": "packages"}} | (edits or {}))
    name, _, version = system.partition("-")
    host.put({"etc/os-release": f"ID={name}\nVERSION_ID={version}\n"} | (files or {}))
    host.put({"repositories": "".join(f"{each}  Its name  disabled\n" for each in REPOSITORIES.get(name, ["base"]))})
    if hardware:
        host.plug_in(hardware)
    if name in ("ubuntu", "debian", "astra"):
        host.record("curl", "apt-mark", "dkms", **APT)
    else:
        host.run("mkdir /etc/yum.repos.d; rm /usr/sbin/update-initramfs /usr/sbin/update-grub")
        host.record("curl", "dracut", "dkms", **DNF)
    host.staged().apply()
    return host


@pytest.mark.parametrize(
    ("system", "edits", "repository", "packages"),
    [
        ("ubuntu-22.04", {}, "ubuntu2204/x86_64", f"nvidia-open-580 linux-headers-{KERNEL}"),
        ("ubuntu-24.04", {"hosts.gpu-01.gpus.model": "v100-32gb"}, "ubuntu2404/x86_64", "cuda-drivers-580 "),
        (
            "ubuntu-24.04",
            {"hosts.gpu-01.gpus.model": "gh200-96gb", f"{DRIVER}.version": "590"},
            "ubuntu2404/sbsa",
            "nvidia-open ",
        ),
        ("debian-13", {f"{DRIVER}.version": "590"}, "debian13/x86_64", DEBIAN),
        ("astra-1.8_x86-64", {}, "debian12/x86_64", DEBIAN),
    ],
)
def test_the_other_apt_systems(new_host, system, edits, repository, packages):
    host = recorded(new_host, system, edits)
    update, staged, done, _ = host.calls("apt-get")
    assert ("update" in update, "--download-only" in staged) == (True, True)
    assert f" install {packages}" in done
    assert done.endswith(" ".join(f"{name}=1.20.0-1" for name in TOOLKIT.split()))
    assert f"{NVIDIA}/{repository} /" in host.run("cat /var/lib/gpuyard/apt/sources/*")
    assert packages.split()[0] in host.calls("apt-mark")[0].split()


@pytest.mark.parametrize(
    ("system", "edits", "words", "packages"),
    [
        (
            "rocky-9.6",
            {},
            ["--enablerepo=crb", "install epel-release", "nvidia-driver:580-open", "rhel9/x86_64"],
            EL9_OPEN,
        ),
        ("almalinux-9.6", {"hosts.gpu-01.arch": "arm64"}, ["rhel9/sbsa", "stable/rpm/aarch64"], EL9_OPEN),
        (
            "centos-9",
            {f"{DRIVER}.modules": "proprietary"},
            ["nvidia-driver:580-dkms"],
            "kmod-nvidia-latest-dkms-580.126.20",
        ),
        ("rhel-9.6", {}, [f"--enablerepo={CODEREADY}-rpms ", "epel-release-latest-9"], EL9_OPEN),
        (
            "redos-8.0",
            {"mirrors.nvidiaPackages.url": "https://mirror.example.com/nvidia"},
            ["baseurl=https://mirror.example.com/nvidia/libnvidia-container/stable/rpm/x86_64"],
            f"nvidia-drivers-580.126.20 nvidia-persistenced-580.126.20 kernel-devel-uname-r = {KERNEL}",
        ),
    ],
)
def test_the_dnf_systems(new_host, system, edits, words, packages):
    host = recorded(new_host, system, edits)
    calls = host.calls("dnf", "dracut")
    said = "\n".join(calls) + host.run("cat /etc/yum.repos.d/*")
    assert [each for each in words if each not in said] == []
    assert ("gpuyard-cuda" in said, "module enable" in said) == (system != "redos-8.0",) * 2
    staged, done = (call for call in calls if f" install {packages}" in call)
    assert ("--downloadonly" in staged, "--downloadonly" in done, "libnvidia-container1-1.20.0-1" in done) == (
        True,
        False,
        True,
    )
    assert calls[-2:] == [f"dnf -y versionlock add nvidia-driver-cuda {TOOLKIT}", "dracut --force --regenerate-all"]
    assert done.count("--enablerepo=") == 1 + (system.partition("-")[0] in REPOSITORIES)
    assert ("--enablerepo=gpuyard-*" in done, said.count("\nenabled=0\n")) == (True, said.count("[gpuyard-"))


def test_a_kernel_with_64k_pages_gets_its_own_headers(new_host):
    release = "5.14.0-570.el9.aarch64"
    host = recorded(new_host, "rocky-9", files={"usr/local/sbin/uname": saying(f"{release}+64k")})
    assert f" kernel-64k-devel-{release} kernel-64k-devel-matched-{release} " in "".join(host.calls("dnf"))


@pytest.mark.parametrize(
    ("hardware", "more"),
    [
        (SWITCH, False),
        ({"vendor": "0x15b3\n", "device": "0x1021\n", "class": "0x020700\n", "vpd": "SMDL=SW_MNG"}, True),
    ],
    ids=["nvswitch", "nvlink5"],
)
def test_a_host_with_switches_gets_fabric_manager_at_the_drivers_version(new_host, hardware, more):
    host = recorded(new_host, "rocky-9", hardware=hardware)
    done = next(call for call in reversed(host.calls("dnf")) if " install " in call)
    assert "nvidia-fabricmanager-580.126.20 libnvidia-nscq-580.126.20" in done
    assert "systemctl enable nvidia-fabricmanager" in host.calls("systemctl")
    assert ("nvlsm" in done, "ib_umad" in host.run("cat /etc/modules-load.d/gpuyard*")) == (more, more)


PAGES = "hugepagesz=1G hugepages=16 hugepagesz=2M hugepages=16"


@pytest.mark.parametrize(
    ("grubby", "steps"),
    [
        (
            False,
            [
                ("quiet", False, "ro quiet"),
                ("", False, "ro quiet"),
                ("iommu=pt a=1,2", True, "ro quiet iommu=pt a=1,2"),
                ("a=1,2 iommu=pt", False, "ro quiet iommu=pt a=1,2"),
                ("a=1,2", True, "ro quiet a=1,2"),
                (PAGES.removesuffix(" hugepages=16"), True, f"ro quiet {PAGES}".removesuffix(" hugepages=16")),
                (PAGES, True, f"ro quiet {PAGES}"),
                ("", True, "ro quiet"),
            ],
        ),
        (
            True,
            [
                ("quiet", False, "ro a=0 quiet"),
                ("", False, "ro a=0 quiet"),
                ("a=1 b", True, "ro quiet a=1 b"),
                ("", True, "ro quiet a=0"),
            ],
        ),
    ],
    ids=["update-grub", "grubby"],
)
def test_kernel_arguments_come_and_go_with_a_reboot_only_if_the_running_kernel_differs(new_host, grubby, steps):
    host = new_host({})
    if grubby:
        host.put({"usr/sbin/grubby": (SCRIPTS / "grubby.sh").read_text(), "boot/cmdline": "ro a=0 quiet\n"})
        host.run("rm /usr/sbin/update-grub; /opt/lab/kernel")
    for arguments, reboots, line in steps:
        host.edit({f"{POOL}.prepare.kernelArgs": arguments.split()})
        assert (host.prepare(), host.run("cat /proc/cmdline").strip()) == (reboots, line)


def test_a_host_that_boots_without_its_arguments_is_named(new_host):
    host = new_host({f"{POOL}.prepare.kernelArgs": ["a=1"]})
    host.record("update-grub")
    with pytest.raises(Failure, match=r"kernel-args. it has booted without a=1"):
        host.prepare()


def test_scripts_run_in_order_once_and_again_after_a_failure_or_for_a_repair(new_host, tmp_path):
    first, second = tmp_path / "it's `first`.sh", tmp_path / "second.py"
    first.write_text('echo first >>/ran; touch "$GPUYARD_REBOOT"', encoding="utf-16")
    second.write_text("#!/usr/bin/env python3\r\nprint(open('/ready').read(), file=open('/ran', 'a'))\r\n")
    host = new_host({f"{POOL}.prepare.scripts": [str(first), str(second)]})
    with pytest.raises(Failure, match=r"(?s)script-failed.*second.py ended with status 1.*/ready"):
        host.prepare()
    host.put({"ready": "second"})
    assert (host.prepare(), host.prepare()) == (True, False)
    assert host.run("cat /ran").split() == ["first", "first", "second"]
    host.edit({f"{POOL}.revision": 1})
    assert host.due() == {"scripts"}
    first.write_text("true")
    with pytest.raises(Failure, match="has changed since this run began"):
        host.staged()
