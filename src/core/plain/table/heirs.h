/* An *heir* is a program that has inherited a socket through exec, or any descendant of one. Many programs lend every
 * socket in this way to each subprocess, which never uses it. Such a socket stays on TCP while an heir may hold it,
 * and moves again once /proc shows that none does. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Where the program that is about to inherit sockets comes from. */
struct heir {
	uint64_t since; /* its process did not start before this, by heirs_clock; 0 if that is not known */
	int parent;     /* the process that started that one */
};

/* The times that a socket has been lent. Starts as zeros. */
struct loans {
	_Atomic uint64_t since;       /* no heir of an open loan started before this, by heirs_clock; or 0 */
	_Atomic int parent;           /* of the open loans' heirs; -1 if there are several; or 0 */
	_Atomic uint32_t made, ended; /* loans are open while these differ */
	/* For the socket's sole holder: `made` as it last saw it, its id, and how many searches it had made by then. */
	uint32_t seen, searches_before;
	int seen_by;
};

/* The clock by which /proc gives a process's start. Never 0. */
uint64_t heirs_clock(void);
/* Call these around a call that lends sockets to a child which does not exist yet. */
void heirs_begin_spawn(void);
void heirs_end_spawn(void);
/* In a forked child. */
void heirs_forget_parent(void);

/* In a critical section, or in a forked child for loans that its parent shares. */
void loans_add(struct loans *loans, struct heir heir);
/* In a critical section: whether an heir may still hold the socket `fd`. If none does, the loans end. */
bool loans_are_open(struct loans *loans, int fd);
