# shellcheck shell=bash
# Works out what may come next from shunt's own --help, so that no list here can fall behind. For both bash and zsh.

_shunt_commands() {
	"$1" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z][a-z-]*\) .*/\1/p'
}

# _shunt_help PROGRAM COMMAND: without examples and quoted command lines, whose flags may be another's.
_shunt_help() {
	local text
	text=$("$1" "$2" --help 2>/dev/null)
	[[ $text != *--help-all* ]] || text+=$'\n\n'$("$1" "$2" --help-all 2>/dev/null)
	printf '%s\n' "$text" | sed -e '/^Example/,/^$/d' -e "s/'shunt [^']*'//g"
}

# _shunt_value_of HELP FLAG: how the help names the flag's values, and the rest of that line. Nothing if it takes none.
_shunt_value_of() {
	case $2 in *[!a-zA-Z-]* | [!-]* | '') return ;; esac
	printf '%s\n' "$1" | sed -nE -e '/^(Usage:| +shunt) /d' \
		-e "s/^(.*[ (])?$2(, --[a-z-]+)? (([A-Z]+([ ,|:]|\$)|[a-z]+[|]).*)/\\3/p" | head -n 1
}

# _shunt_offer_value VALUE
_shunt_offer_value() {
	case $1 in
	FILE* | OLD*) echo files ;;
	DIR*) echo folders ;;
	HOST*) echo hosts ;;
	*)
		echo values
		printf '%s\n' "${1%% *}" | tr '|' '\n' | grep -x '[a-z][a-z]*'
		printf '%s\n' "$1" | sed -nE 's/.* ([a-z]+(,[a-z]+)+).*/\1/p' | tr , '\n'
		;;
	esac
}

# _shunt_next PROGRAM CURRENT_WORD EARLIER_WORD...
# The first line is files, folders, hosts, "program N" where N earlier words are shunt's own, or "words" or "values"
# with one on each further line. Values may be joined by commas.
_shunt_next() {
	local program=$1 current=$2 text word value='' own=1
	shift 2
	if (($# == 0)); then
		printf '%s\n' words --help --version
		_shunt_commands "$program"
		return
	fi
	_shunt_commands "$program" | grep -qxFe "$1" || return
	text=$(_shunt_help "$program" "$1")
	shift
	for word; do
		if [[ $value == 'OLD NEW'* ]]; then
			value=FILE
		elif [[ -n $value ]]; then
			value=
		elif [[ $text == *'[--] PROGRAM'* && ($word == -- || $word != -*) ]]; then
			[[ $word != -- ]] || own=$((own + 1))
			echo "program $own"
			return
		else
			value=$(_shunt_value_of "$text" "$word")
		fi
		own=$((own + 1))
	done
	if [[ -n $value ]]; then
		_shunt_offer_value "$value"
	elif [[ $current != -* && $text == *'[--] PROGRAM'* ]]; then
		echo "program $own"
	elif [[ $current == [!-]* && ${text%%$'\n'*} == *HOST* ]]; then
		echo hosts
	else
		printf '%s\n' words --help
		printf '%s\n' "$text" | grep -oEe '--[a-z][a-z0-9-]*'
	fi
}
