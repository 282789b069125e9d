/* Another preload comes after shunt's: libraries/interposer.c. Each call passes through it once. */
#include "preload/harness/suite.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

extern atomic_int interposed_calls;

static void it_may_look_its_function_up_on_libcs_handle(void)
{
	interposed_calls = 0;
	assert_ok(dup(STDERR_FILENO));
	assert_int_equal(interposed_calls, 1);
}

static void it_may_look_another_name_up(void)
{
	interposed_calls = 0;
	assert_ok(fcntl(STDERR_FILENO, F_GETFD));
	assert_int_equal(interposed_calls, 1);
}

static void it_may_look_the_next_function_up(void)
{
	interposed_calls = 0;
	assert_ok(pipe((int[2]){ 0 }));
	assert_int_equal(interposed_calls, 1);
}

static void it_may_call_an_alias(void)
{
	int fd = dup(STDERR_FILENO);
	interposed_calls = 0;
	assert_ok(close(fd));
	assert_int_equal(interposed_calls, 1);
}

static void libcs_handle_still_leads_round_it(void)
{
	__typeof__(dup) *libcs = dlsym(dlopen(LIBC_SO, RTLD_LAZY), "dup");
	interposed_calls = 0;
	assert_ok(libcs(STDERR_FILENO));
	assert_int_equal(interposed_calls, 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(it_may_look_its_function_up_on_libcs_handle),
		CASE(it_may_look_another_name_up),
		CASE(it_may_look_the_next_function_up),
		CASE(it_may_call_an_alias),
		CASE(libcs_handle_still_leads_round_it),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
