"""The subcommands of `ftorch-optim`. Each module has `add_arguments` and `run`."""
