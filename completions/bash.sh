# shellcheck shell=bash
# Offers what _shunt_next finds to bash. Needs the bash-completion package, which also loads this file.

_shunt() {
	local cur words cword next earlier=''
	_init_completion -n =: || return
	mapfile -t next < <(_shunt_next "${1/#\~\//$HOME/}" "$cur" "${words[@]:1:cword-1}")
	case ${next[0]:-} in
	files) _filedir ;;
	folders) _filedir -d ;;
	hosts) _known_hosts_real -- "$cur" ;;
	program*) _shunt_program "${next[0]#* }" ;;
	words | values)
		[[ ${next[0]} != values || $cur != *,* ]] || earlier=${cur%,*},
		mapfile -t COMPREPLY < <(compgen -P "$earlier" -W "${next[*]:1}" -- "${cur#"$earlier"}" | sort -u)
		;;
	esac
}

# Readline also breaks words at = and :, so the program's place among its words may be further on than among ours.
_shunt_program() {
	local own seen='' offset=0
	printf -v own %s "${words[@]:0:$1+1}"
	while ((${#seen} < ${#own})); do
		seen+=${COMP_WORDS[offset++]}
	done
	_command_offset "$offset"
}

complete -F _shunt shunt
