"""What every task stands on: kernels, threads, options and errors."""
