"""The files that runtimes and libraries open for themselves, which say nothing about a command."""

import os
import re

_DEVICES = re.compile(r"/(?:dev/(?!shm/)|proc/|sys/)")
_INSTALLED = re.compile(
    r"/(?:usr/(?:local/)?)?(?:s?bin|lib(?:32|64|x32|exec)?|include)/|/usr/(?:local/)?share/(?!nginx/)"
    r"|/usr/local/(?:go|cargo|rustup)/|/nix/store/|/snap/|/var/(?:cache/(?:fontconfig|ldconfig)|lib/sss)/"
    r"|/run/systemd/resolve/"
    r"|/etc/(?:ld\.so\.|ld-musl|locale|terminfo/|fonts/|alternatives/|python3[^/]*/|perl/|java[^/]*/|selinux/"
    r"|crypto-policies/|ca-certificates/|(?:ssl|pki/tls)/(?:certs/|cert\.pem$|openssl\.cnf$)|pki/ca-trust/"
    r"|gnutls/|(?:passwd|group|hosts|services|protocols|localtime|timezone|os-release|debian_version"
    r"|(?:nsswitch|resolv|host|gai)\.conf|mime\.types|magic|inputrc|gitconfig|gitattributes)$)"
)
_RUNTIMES = re.compile(
    r"\.so(?:\.\d+)*$|/lib/python3\.\d+t?/|/\.(?:rustup|nvm|sdkman|rbenv|asdf)/"
    r"|/(?:site-packages|dist-packages|node_modules)/|/(?:pyvenv\.cfg|openssl\.cnf)$"
)
_CODE = re.compile(r"/s?bin/|\.(?:so(?:\.\d+)*|o|a)$")
# Each of these ends up as one entry, or as none.
_NOT_WORTH_HASHING = re.compile(r"/(?:\.git|node_modules|site-packages|dist-packages|__pycache__|go-build)/")


def is_device(path: str) -> bool:
    return bool(_DEVICES.match(path))


def is_installed(path: str) -> bool:
    return bool(_INSTALLED.match(path))


def is_system_file(path: str) -> bool:
    """For a file outside the work tree."""
    if _INSTALLED.match(path) or _RUNTIMES.search(path):
        return True
    environment, is_script, _ = path.rpartition("/bin/")
    return bool(is_script) and os.access(f"{environment}/pyvenv.cfg", os.F_OK)


def is_code(path: str) -> bool:
    """Interpreters and linkers are given these by name."""
    return bool(_CODE.search(path))


def is_worth_hashing(path: str) -> bool:
    return not _NOT_WORTH_HASHING.search(path)
