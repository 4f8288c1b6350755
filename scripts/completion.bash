# shellcheck shell=bash
# Bash completion for kiln and kiln-run. It reads their help, so it never falls behind them.

_kiln() {
  local program=$1 current=$2 previous=$3 word words commands=()
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    # Only a word that the help lists goes back to the program, so completing never does any work.
    _kiln_commands "$program" "${commands[@]}" | grep -qxF -- "$word" || break
    commands+=("$word")
  done

  if [[ $previous == --target ]]; then
    words=$("$program" targets 2>/dev/null | sed -nE '1{s/^[^:]*://; s/,|cuda:sm_NN//g; p}; s/^  ([^ ]+) .*/\1/p')
  elif [[ $current == -* ]]; then
    words=$("$program" "${commands[@]}" --help | grep -oE '^  (-.,)? {0,8}--[a-z0-9-]+' | grep -oE -- '--.*')
  else
    words=$(_kiln_commands "$program" "${commands[@]}")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

_kiln_commands() { "$@" --help | sed -nE '/^subcommands:/I,/^$/s/^  ([a-z][a-z-]*) .*/\1/p'; }

complete -o default -F _kiln kiln kiln-run
