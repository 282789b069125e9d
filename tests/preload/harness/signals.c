#include "preload/harness/signals.h"

#include "support/check.h"

atomic_int signals_counted;

void handle_signal(int number, void (*handler)(int number), int flags)
{
	assert_ok(sigaction(number, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL));
}

void add_to_signals_counted(int number)
{
	(void)number;
	signals_counted++;
}

void count_signals(int number)
{
	handle_signal(number, add_to_signals_counted, SA_RESTART);
}

void block_signal(int number)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, number);
	assert_int_equal(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
}

bool is_signal_blocked(int number)
{
	sigset_t set;
	assert_int_equal(pthread_sigmask(SIG_BLOCK, NULL, &set), 0);
	return sigismember(&set, number);
}
