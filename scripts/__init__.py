"""What `./dev` runs. The standard library only, so that it starts on a bare machine."""
