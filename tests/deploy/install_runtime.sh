#!/usr/bin/env bash
# Copies the runtime through a real ssh and sshd, on loopback, to a folder that stands for a board's home.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

if [[ ! -x /usr/sbin/sshd ]]; then
  echo "Install the packages openssh-server and openssh-client." >&2
  exit 77
fi
# As root it insists on this empty folder, which a container's missing init system would have made.
((EUID != 0)) || mkdir -p /run/sshd
for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
echo "board $(<host.pub)" >known_hosts
mkdir home programs
cat >login <<END
cd $PWD/home && PATH=$PWD/programs:/usr/bin:/bin || exit
echo Welcome
eval "\$(printf %s "\$SSH_ORIGINAL_COMMAND" | sed 's|/lib/ld-linux-aarch64|$PWD/ld-linux-aarch64|')"
END
cat >sshd_config <<END
HostKey $PWD/host
AuthorizedKeysFile $PWD/user.pub
AuthenticationMethods publickey
ForceCommand sh $PWD/login
StrictModes no
UsePAM no
PermitUserRC no
LogLevel ERROR
END

# It acts as inetd does, so the port is known to be free, and listening, before any client starts.
exec {server_output}< <(exec python3 -u -c '
import socket, subprocess, sys
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1])
while True:
    with listener.accept()[0] as client:
        subprocess.Popen(["/usr/sbin/sshd", "-i", "-f", sys.argv[1]], stdin=client, stdout=client)
' "$PWD/sshd_config")
server=$!
trap 'kill $server; rm -rf "$scratch"' EXIT
read -r -u "$server_output" port
cat >ssh_config <<END
HostName 127.0.0.1
Port $port
HostKeyAlias board
UserKnownHostsFile $PWD/known_hosts
IdentityFile $PWD/user
IdentityAgent none
BatchMode yes
LogLevel ERROR
END
copy() { kiln install-runtime board --ssh "ssh -F $PWD/ssh_config" "$@"; }
model=$root/tests/deploy/stored/model.onnx

# Gives the board a program NAME that runs COMMANDS.
board_program() {
  printf '#!/bin/sh\n%s\n' "$2" >"programs/$1"
  chmod +x "programs/$1"
}
board_machine() { board_program uname "[ \$1 = -m ] && echo $1 || echo Linux"; }

# What it prints is ready to paste, and a second copy replaces only Kiln's files.
eval "runner=($(copy))"
kiln verify "$model" "${runner[@]:?}"
echo Mine. >home/kiln/bin/mine
copy
[[ -f home/kiln/bin/mine && $(ls -A home/kiln) != *.kiln-* ]] || fail "the second copy left: $(ls -AR home/kiln)"
PATH=${PATH#"$prefix/bin:"} CMAKE_PREFIX_PATH=$PWD/home/kiln cmake -S examples/camera -B camera >/dev/null
cmake --build camera >/dev/null
expect 'home/kiln/lib.*/libkiln.so.1' ldd camera/camera
copy --prefix "$PWD/home/opt"
cmp home/opt/bin/kiln-run "$prefix/bin/kiln-run"

expect_refusal 'cannot copy the runtime to kiln/bin/mine' copy --prefix kiln/bin/mine
expect_refusal 'not a plain name' copy --prefix 'two words'
expect_refusal 'not a plain name' kiln install-runtime --ssh false 'board;true'
expect_refusal 'cannot run a command there' kiln install-runtime board --ssh "ssh -F ssh_config -o PubkeyAuthentication=no"
board_machine armv7l
expect_refusal 'Linux on armv7l.*64-bit' copy

libraries=/usr/aarch64-linux-gnu
if [[ ! -d $root/build/aarch64/kiln || ! -d $root/build/aarch64-musl/kiln || ! -e $libraries/lib/libc.so.6 ]] ||
  ! command -v qemu-aarch64 >/dev/null; then
  echo "Run scripts/build-aarch64 and scripts/build-musl, and install qemu-user and libc6-arm64-cross." >&2
  exit 77
fi
board_machine aarch64
# A program that does not run there replaces nothing.
board_program chmod "echo 'exit 1' >\$2"
expect_refusal 'does not run there, so nothing was installed' copy
cmp home/kiln/bin/kiln-run "$prefix/bin/kiln-run"

# This board runs the program that it is given under qemu. It has glibc once it has that loader.
board_program chmod "cp \$2 $PWD/received; echo 'exec qemu-aarch64 -L $libraries $PWD/received \"\$@\"' >\$2"
expect 'no 64-bit glibc.*for aarch64-musl' copy
cmp received "$root/build/aarch64-musl/kiln/bin/kiln-run"
touch ld-linux-aarch64.so.1
expect 'for aarch64-musl' copy --musl
copy
cmp received "$root/build/aarch64/kiln/bin/kiln-run"
kiln verify "$model" --target rpi4 "${runner[@]}"
