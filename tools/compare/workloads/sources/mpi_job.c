/* mpi_job SIZE LAPS: passes a message round the ranks, each of which changes it. Fails on any wrong byte. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATTERN_PERIOD = 251 };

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

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	require(argc == 3 && ranks > 1, "the command");
	size_t size = strtoul(argv[1], NULL, 10), pattern_size = size + PATTERN_PERIOD;
	unsigned char *pattern = malloc(pattern_size + size);
	if (!pattern)
		return EXIT_FAILURE;
	for (size_t i = 0; i < pattern_size; i++)
		pattern[i] = (unsigned char)(i % PATTERN_PERIOD + i / PATTERN_PERIOD);

	pass_round(pattern, pattern + pattern_size, (int)size, 1); /* connects the ranks */
	double start = MPI_Wtime();
	pass_round(pattern, pattern + pattern_size, (int)size, strtol(argv[2], NULL, 10));
	double seconds = MPI_Wtime() - start;

	int sum = 0;
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	require(sum == ranks * (ranks - 1) / 2, "the sum of the ranks");
	if (rank == 0)
		printf("seconds=%.9f\n", seconds);
	free(pattern);
	return MPI_Finalize();
}
