/* Weakly ordered memory, for the models that include this. They first define THREADS, and WORDS: their shared words are
 * numbered from 1 to WORDS. Their first THREADS processes are the threads, and they end with MEMORY_PROCESS.
 *
 * A store waits in its thread's buffer, where only that thread sees it. It may reach memory after later loads and,
 * unless they are releases, after later stores to other words. Loads happen in order, so a missing acquire is not found.
 *
 * Switches come from pan's environment, so that one compilation serves them all: `NO_FENCE=1 ./pan`, and then
 * `NO_FENCE=1 ./pan -r` for the trail. Each NO_* removes one step of a protocol. */

#define QUOTED(text) #text
#define SWITCH(name) \
	hidden byte name; \
	c_code { int read_##name(void) { extern uchar name; return name = !!getenv(#name); } } \
	c_state QUOTED(int is_##name) "Hidden" QUOTED(read_##name())

/* Always 0. They only put a name into the message of a failed assertion. */
hidden byte wrong_byte, false_end, lost_wake_up, deadlock, late_access, two_holders, stale_data;
#define check(fault, holds) assert((holds) || fault)

#define RELAXED 0
#define RELEASE 1
#define SEQ_CST 2

#define DEPTH 3 /* a thread with this many stores waiting stalls at the next */
#define slot(thread, i) ((thread) * DEPTH + (i))

byte memory[WORDS + 1];
byte buffered[THREADS], buffered_word[THREADS * DEPTH], buffered_value[THREADS * DEPTH];
bool buffered_release[THREADS * DEPTH];
byte uninterrupted; /* a bit for each thread that a membarrier still waits for */
hidden byte cursor;

#define holds_at(thread, i, word) (buffered_word[slot(thread, i)] == (word))
#define holds(thread, word) (holds_at(thread, 0, word) || holds_at(thread, 1, word) || holds_at(thread, 2, word))
#define is_flushed(word) (!holds(0, word) && !holds(1, word) && !holds(THREADS - 1, word))
#if THREADS > 3
#error is_flushed and MEMORY_PROCESS know of three threads
#endif

#define newest(i, word, older) (holds_at(_pid, i, word) -> buffered_value[slot(_pid, i)] : older)
#define load(word) newest(2, word, newest(1, word, newest(0, word, memory[word])))

#define can_store(order) (buffered[_pid] < ((order) == SEQ_CST -> 1 : DEPTH))

inline put(word, value, order)
{
	if
	:: (order) == SEQ_CST -> memory[word] = value
	:: else ->
		buffered_value[slot(_pid, buffered[_pid])] = value;
		buffered_word[slot(_pid, buffered[_pid])] = word;
		buffered_release[slot(_pid, buffered[_pid])] = (order) == RELEASE;
		buffered[_pid]++
	fi
}

inline store(word, value, order)
{
	d_step { can_store(order) -> put(word, value, order) }
}

/* A read-modify-write; `after` may use `before`. As on Arm, it is no fence: its store can wait like any other. */
inline update(word, before, after, order)
{
	d_step { can_store(order) && is_flushed(word) -> before = memory[word]; put(word, after, order) }
}

/* atomic_thread_fence(memory_order_seq_cst) */
inline fence()
{
	buffered[_pid] == 0
}

/* Each thread with a bit in `threads` passes through a fence at some moment of the call. */
inline membarrier(threads)
{
	d_step {
		buffered[_pid] == 0 ->
		for (cursor : 0 .. THREADS - 1) {
			uninterrupted = uninterrupted | ((threads) & (buffered[cursor] > 0) << cursor)
		}
		cursor = 0
	}
	(uninterrupted & (threads)) == 0
}

#define may_land(thread, i) \
	(i < buffered[thread] && \
	 (i == 0 || (!buffered_release[slot(thread, i)] && !holds_at(thread, 0, buffered_word[slot(thread, i)]) && \
	             (i == 1 || !holds_at(thread, 1, buffered_word[slot(thread, i)])))))

inline land(thread, i)
{
	d_step {
		may_land(thread, i) ->
		memory[buffered_word[slot(thread, i)]] = buffered_value[slot(thread, i)];
		for (cursor : slot(thread, i) .. slot(thread, DEPTH - 2)) {
			buffered_word[cursor] = buffered_word[cursor + 1];
			buffered_value[cursor] = buffered_value[cursor + 1];
			buffered_release[cursor] = buffered_release[cursor + 1]
		}
		buffered_word[cursor] = 0;
		buffered_value[cursor] = 0;
		buffered_release[cursor] = false;
		buffered[thread]--;
		uninterrupted = uninterrupted & ~((buffered[thread] == 0) << thread)
	}
}

#define LANDINGS(thread) :: land(thread, 0) :: land(thread, 1) :: land(thread, 2)
#if THREADS == 3
#define ALL_LANDINGS LANDINGS(0) LANDINGS(1) LANDINGS(2)
#else
#define ALL_LANDINGS LANDINGS(0) LANDINGS(1)
#endif

/* Moves stores to memory. When nothing at all can move, `at_rest` must hold. */
#define MEMORY_PROCESS(fault, at_rest) \
	active proctype memory_system() { do ALL_LANDINGS :: timeout -> check(fault, at_rest); break od }
