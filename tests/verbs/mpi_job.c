/* Two ranks exchange messages of many sizes, and then make each kind of one-sided call. A wrong value aborts the job.
 */
#include <mpi.h>
#include <stdio.h>

enum { WORDS = 1 << 17, ADDITIONS = 20 };

static long own[WORDS], exposed[WORDS], got[WORDS];
static int rank, other;

static void expect_words_of(int owner, const long *words, int count)
{
	for (int i = 0; i < count; i++)
		if (words[i] != 2L * i + owner)
			MPI_Abort(MPI_COMM_WORLD, 1);
}

static void access_other(MPI_Win window)
{
	const long one = 1;
	MPI_Win_fence(0, window);
	MPI_Put(own, WORDS, MPI_LONG, other, 0, WORDS, MPI_LONG, window);
	MPI_Win_fence(0, window);
	expect_words_of(other, exposed, WORDS);
	MPI_Get(got, WORDS, MPI_LONG, other, 0, WORDS, MPI_LONG, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	expect_words_of(rank, got, WORDS);
	for (long added = 0, before; added < ADDITIONS; added++) {
		MPI_Win_lock(MPI_LOCK_SHARED, other, 0, window);
		MPI_Fetch_and_op(&one, &before, MPI_LONG, other, 0, MPI_SUM, window);
		MPI_Win_unlock(other, window);
		if (before != rank + added)
			MPI_Abort(MPI_COMM_WORLD, 2);
	}
}

int main(int argc, char **argv)
{
	MPI_Win window;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	other = !rank;
	for (int i = 0; i < WORDS; i++)
		own[i] = 2L * i + rank;
	for (int count = 1; count <= WORDS; count *= 2) {
		MPI_Sendrecv(own, count, MPI_LONG, other, 0, got, count, MPI_LONG, other, 0, MPI_COMM_WORLD,
		             MPI_STATUS_IGNORE);
		expect_words_of(other, got, count);
	}
	MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	access_other(window);
	MPI_Win_free(&window);
	puts("right");
	return MPI_Finalize();
}
