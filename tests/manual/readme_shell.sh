# shellcheck shell=bash
# What differs between a reader's shell and the one in which the test runs the README's commands.

# The build is done and other tests are using it, so only two targets really run. The rest must exist.
make() {
	local built=(--no-print-directory --old-file=all --old-file=quiet-build DEPS=no)
	case $* in
	bench) command make "${built[@]}" bench ARGS="-S 64 -C 1 -I 200 --blocking" ;;
	"install PREFIX=$HOME/"*) command make "${built[@]}" "$@" ;;
	*) command make --dry-run "$@" >/dev/null ;;
	esac
}

# Nothing here may change the machine. .ci/run installs the packages, in a root of their own.
sudo() { if [[ $1 == make ]]; then "$@"; fi; }
apt-get() { :; }
apt() { :; }

# A pause is there to let a server start, and no fixed one is enough on a busy machine. So this lasts until the last job
# listens.
sleep() {
	local tries
	for ((tries = 0; tries < 600; tries++)); do
		[[ $(ss --listening --tcp --processes) != *"pid=$!,"* ]] || return 0
		kill -0 $!
		command sleep 0.05
	done
	return 1
}
