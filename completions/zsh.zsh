# Offers what _shunt_next finds to zsh.

local program=${${(Q)words[1]}/#\~\//$HOME/} expl
local -a next
next=("${(@f)$(emulate -L zsh; _shunt_next "$program" "$PREFIX" "${(@)words[2,CURRENT-1]}")}")
case $next[1] in
files) _files ;;
folders) _files -/ ;;
hosts) _hosts ;;
program*)
	local own=$((${next[1]#* } + 1))
	shift $own words
	((CURRENT -= own))
	_normal
	;;
words | values)
	[[ $next[1] != values ]] || compset -P '*,'
	_wanted $next[1] expl 'command, flag or value' compadd -- ${(u)next[2,-1]}
	;;
*) return 1 ;;
esac
