
#compdef wsctl

_wsctl_completion() {
  eval $(env _TYPER_COMPLETE_ARGS="${words[1,$CURRENT]}" _WSCTL_COMPLETE=complete_zsh wsctl)
}

compdef _wsctl_completion wsctl

