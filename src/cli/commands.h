/* The subcommands of shunt. Each gets argv starting at its own name, and returns the exit status. */
#pragma once

enum { EXIT_USAGE = 2 };
/* The same statuses as env(1) uses. */
enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* In bin/shunt. */
int run_command(int argc, char **argv);
/* In libexec/shunt/shunt. */
int bench_command(int argc, char **argv);
int stat_command(int argc, char **argv);
int switch_command(int argc, char **argv); /* off and on */
int doctor_command(int argc, char **argv);
/* Not for users: the program that the doctor runs under the preload. */
#define DOCTOR_PLAIN_TCP "doctor-plain-tcp"
int doctor_plain_tcp_command(int argc, char **argv);
