/* mpi_job SIZE LAPS [flood]: passes a message round the ranks, each of which changes it. Fails on any wrong byte.
 * In a flood, as many messages all go from rank 0 to rank 1, and the last of each window is checked. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PATTERN_PERIOD = 251, WINDOW = 256 };

static int rank, ranks;

static void require(int is_right, const char *what)
{
	if (is_right)
		return;
	fprintf(stderr, "rank %d: %s is wrong\n", rank, what);
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

/* Each hop sends the pattern from another offset. */
static void pass_round(const unsigned char *pattern, unsigned char *message, int size, long laps)
{
	for (long hop = 0; hop < laps * ranks; hop++) {
		const unsigned char *expected = pattern + hop % PATTERN_PERIOD;
		int sender = (int)(hop % ranks), receiver = (sender + 1) % ranks;
		if (rank == sender) {
			MPI_Send(expected, size, MPI_BYTE, receiver, 0, MPI_COMM_WORLD);
		} else if (rank == receiver) {
			MPI_Recv(message, size, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
			require(memcmp(message, expected, (size_t)size) == 0, "a message");
		}
	}
}

/* Rank 1 posts a window of receives and then asks for it, since a message that is not expected costs MPI a copy. */
static void flood(const unsigned char *pattern, unsigned char *message, int size, long count)
{
	static MPI_Request receives[WINDOW];
	for (long done = 0; done < count && rank < 2; done += WINDOW) {
		int window = count - done < WINDOW ? (int)(count - done) : WINDOW;
		const unsigned char *expected = pattern + done % PATTERN_PERIOD;
		if (rank == 0) {
			MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
			for (int i = 0; i < window; i++)
				MPI_Send(expected, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
			continue;
		}
		unsigned char *place = message;
		for (int i = 0; i < window; i++, place += size)
			MPI_Irecv(place, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &receives[i]);
		MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
		/* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it takes the whole array to be waited for */
		MPI_Waitall(window, receives, MPI_STATUSES_IGNORE);
		require(memcmp(place - size, expected, (size_t)size) == 0, "a message");
	}
	MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	int is_flood = argc == 4 && strcmp(argv[3], "flood") == 0;
	require(argc == 3 + is_flood && ranks > 1, "the command");
	size_t size = strtoul(argv[1], NULL, 10), pattern_size = size + PATTERN_PERIOD;
	unsigned char *pattern = malloc(pattern_size + (is_flood ? WINDOW : 1) * size);
	if (!pattern)
		return EXIT_FAILURE;
	for (size_t i = 0; i < pattern_size; i++)
		pattern[i] = (unsigned char)(i % PATTERN_PERIOD + i / PATTERN_PERIOD);

	pass_round(pattern, pattern + pattern_size, (int)size, 1); /* connects the ranks */
	long laps = strtol(argv[2], NULL, 10);
	clock_t cpu_start = clock();
	double start = MPI_Wtime();
	if (is_flood)
		flood(pattern, pattern + pattern_size, (int)size, laps * ranks);
	else
		pass_round(pattern, pattern + pattern_size, (int)size, laps);
	double seconds = MPI_Wtime() - start;
	double own_cpu_seconds = (double)(clock() - cpu_start) / CLOCKS_PER_SEC, cpu_seconds = 0;
	MPI_Reduce(&own_cpu_seconds, &cpu_seconds, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);

	int sum = 0;
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	require(sum == ranks * (ranks - 1) / 2, "the sum of the ranks");
	if (rank == 0)
		printf("seconds=%.9f\ncpu_seconds=%.6f\n", seconds, cpu_seconds);
	free(pattern);
	return MPI_Finalize();
}
