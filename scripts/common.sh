# shellcheck shell=bash
# Set-up that the scripts share. Source it from the repository's root.

# What the core, the cpu backend and the command need, with PNG.
# shellcheck disable=SC2034
command_packages=(gcc libc6-dev make cmake pkg-config uthash-dev libprotobuf-c-dev protobuf-c-compiler libcpuinfo-dev
                  libpcre2-dev libjansson-dev libpng-dev libdeflate-dev)
# What the other formats need, but for whole slides, whose library brings many more.
# shellcheck disable=SC2034
format_packages=(libjpeg-dev libwebp-dev libtiff-dev libexpat1-dev libblosc-dev libzstd-dev libnifti2-dev libsndfile1-dev)

# Whether the system lacks glslc, libtiff 4.5 and Python 3.11.
is_early_release() {
    # shellcheck source=/dev/null
    case $(source /etc/os-release 2>/dev/null && echo "$ID ${VERSION_ID-}") in
    "debian "[0-9] | "debian 1"[01] | "ubuntu 1"* | "ubuntu 2"[0-2].*) return 0 ;;
    esac
    return 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here, so going on without installing these: $*" >&2
        return
    fi
    local installed package missing=()
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}, ${Provides},\n' | grep '^installed')
    for package; do
        [[ $installed == *" $package"[,\ ]* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# quietly LOG COMMAND...: shows what the command printed only if it fails.
quietly() {
    "${@:2}" >"$1" 2>&1 || { cat "$1" >&2 && exit 1; }
}
