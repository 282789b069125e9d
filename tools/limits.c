/* Measures what this machine allows between two processes on two CPUs (0 and 1 unless named): the floor that any
 * same-host path is compared with.   cc -O2 -o limits limits.c && ./limits [CPU CPU [FIGURE COUNT]]
 * FIGURE picks one of these, and COUNT is then its number of round trips or messages.
 *
 *   line_ns       one-way time of one cache line, each direction on its own line
 *   memcpy_gbps   one core copying 1 MiB buffers
 *   ring_gbps     1 MiB messages copied into and out of a shared ring, with no other work
 *   cma_gbps      1 MiB messages pulled with process_vm_readv
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MESSAGE = 1 << 20, RING = 1 << 20, CHUNK = 1 << 16 };

static struct {
	_Alignas(128) _Atomic uint64_t ping;
	_Alignas(128) _Atomic uint64_t pong;
	_Alignas(4096) char ring[RING];
} * shared;
static _Alignas(4096) char source[MESSAGE], sink[MESSAGE];
static size_t parent_cpu = 0, child_cpu = 1;
static uint64_t trips = 1000000, messages = 4000;
static const char *only;

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

static void pin(size_t cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof set, &set);
}

static void await(_Atomic uint64_t *counter, uint64_t value)
{
	while (atomic_load_explicit(counter, memory_order_acquire) < value)
		;
}

static void publish(_Atomic uint64_t *counter, uint64_t value)
{
	atomic_store_explicit(counter, value, memory_order_release);
}

static void bounce(int is_child)
{
	for (uint64_t i = 1; i <= trips; i++) {
		if (!is_child)
			publish(&shared->ping, i);
		await(is_child ? &shared->ping : &shared->pong, i);
		if (is_child)
			publish(&shared->pong, i);
	}
}

static void stream(int is_child)
{
	for (uint64_t at = 0; at < messages * MESSAGE; at += CHUNK) {
		if (is_child) {
			await(&shared->pong, at < RING ? 0 : at + CHUNK - RING);
			memcpy(shared->ring + at % RING, source + at % MESSAGE, CHUNK);
			publish(&shared->ping, at + CHUNK);
		} else {
			await(&shared->ping, at + CHUNK);
			memcpy(sink + at % MESSAGE, shared->ring + at % RING, CHUNK);
			publish(&shared->pong, at + CHUNK);
		}
	}
}

/* A child left behind would spin for ever. */
static pid_t start_child(void)
{
	pid_t parent = getpid(), child = fork();
	if (child < 0) {
		perror("fork");
		exit(1);
	}
	if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
		_exit(1);
	return child;
}

static double time_pair(void (*work)(int is_child))
{
	shared->ping = shared->pong = 0;
	if (start_child() == 0) {
		pin(child_cpu);
		memset(source, 2, MESSAGE);
		work(1);
		_exit(0);
	}
	double start = now();
	work(0);
	double seconds = now() - start;
	wait(NULL);
	return seconds;
}

static double gbps(double seconds)
{
	return 8.0 * (double)messages * MESSAGE / seconds / 1e9;
}

static double time_memcpy(void)
{
	double start = now();
	for (uint64_t i = 0; i < messages; i++) {
		memcpy(sink, source, MESSAGE);
		__asm__ volatile("" : : "r"(sink) : "memory");
	}
	return now() - start;
}

/* Negative where the kernel refuses cross-process reads. */
static double time_cma(void)
{
	pid_t child = start_child();
	if (child == 0)
		for (;;)
			pause();
	struct iovec local = { sink, MESSAGE }, remote = { source, MESSAGE };
	uint64_t done = 0;
	double start = now();
	while (done < messages && process_vm_readv(child, &local, 1, &remote, 1, 0) == MESSAGE)
		done++;
	double seconds = now() - start;
	kill(child, SIGKILL);
	wait(NULL);
	return done == messages ? seconds : -1;
}

static int is_wanted(const char *figure)
{
	return !only || strcmp(only, figure) == 0;
}

int main(int argc, char **argv)
{
	if (argc >= 3) {
		parent_cpu = strtoul(argv[1], NULL, 10);
		child_cpu = strtoul(argv[2], NULL, 10);
	}
	if (argc == 5) {
		only = argv[3];
		trips = messages = strtoull(argv[4], NULL, 10);
	}
	shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED) {
		perror("mmap");
		return 1;
	}
	pin(parent_cpu);
	memset(source, 1, MESSAGE);
	if (is_wanted("line_ns"))
		printf("line_ns %.1f\n", time_pair(bounce) / (double)trips / 2 * 1e9);
	if (is_wanted("memcpy_gbps"))
		printf("memcpy_gbps %.1f\n", gbps(time_memcpy()));
	if (is_wanted("ring_gbps"))
		printf("ring_gbps %.1f\n", gbps(time_pair(stream)));
	double cma = is_wanted("cma_gbps") ? time_cma() : -1;
	if (cma > 0)
		printf("cma_gbps %.1f\n", gbps(cma));
	return 0;
}
