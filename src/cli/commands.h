/* The subcommands. Each gets the arguments from its own name on, and returns the exit status. */
#pragma once

enum { EXIT_USAGE = 2 };

int run_command(int argc, char **argv);
int bench_command(int argc, char **argv);
