#include "forms.h"

static const struct form *const forms[VERBS] = {
	[DO_LISTEN] = listen_forms, [DO_CONNECT] = connect_forms,     [DO_ACCEPT] = accept_forms,
	[DO_READ] = read_forms,     [DO_WRITE] = write_forms,         [DO_QUERY] = query_forms,
	[DO_SET] = set_forms,       [DO_SHUTDOWN] = shutdown_forms,   [DO_CLOSE] = close_forms,
	[DO_DUP] = dup_forms,       [DO_SEND_FD] = send_fd_forms,     [DO_RECEIVE_FD] = receive_fd_forms,
	[DO_POLL] = poll_forms,     [DO_EPOLL_CTL] = epoll_ctl_forms, [DO_EPOLL_WAIT] = epoll_wait_forms,
	[DO_FORK] = fork_forms,     [DO_EXEC] = exec_forms,           [DO_EXIT] = exit_forms,
	[DO_DRAIN] = drain_forms,   [DO_FINISH] = finish_forms,
};

const struct form *form_of(enum verb verb, unsigned form)
{
	return &forms[verb][form];
}

unsigned form_count(enum verb verb)
{
	unsigned count = 1;
	while (forms[verb][count].name)
		count++;
	return count;
}
