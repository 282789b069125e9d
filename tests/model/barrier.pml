/* base/barrier.c, after memory.pml. The includer has a word UNSPLIT. The light barrier is nothing here, since it only
 * restrains the compiler. With REFUSED, a seccomp filter has come since the process registered for membarrier. */

SWITCH(REFUSED) SWITCH(NO_END_OF_SPLITTING) SWITCH(NO_WAIT_FOR_TICK) SWITCH(NO_MEMBARRIER)

bool has_waited;

#define barriers_are_split (!load(UNSPLIT))

/* `threads` are those of the caller's process. */
inline barrier_heavy(threads)
{
	if
	:: REFUSED ->
		store(UNSPLIT, !NO_END_OF_SPLITTING, SEQ_CST);
		if
		:: has_waited || NO_WAIT_FOR_TICK
		:: else -> membarrier(threads); has_waited = true
		fi
	:: else ->
		if
		:: NO_MEMBARRIER -> fence()
		:: else -> membarrier(threads)
		fi
	fi
}
