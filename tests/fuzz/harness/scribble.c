#include "fuzz/harness/scribble.h"

#include <unistd.h>

#include "fuzz/harness/target.h"

enum { WORD = sizeof(uint64_t), SCAN_WORDS = 512, LINE_WORDS = CACHE_LINE / WORD };

/* The offset of a word that is not 0, or of one beside it. */
static off_t choose_word(struct input *input, int fd, off_t size)
{
	uint64_t words[SCAN_WORDS] = { 0 };
	size_t used[SCAN_WORDS], count = 0;
	/* Small offsets are as likely as large ones, since controls come first and are few. */
	size_t from = take_flag(input) ? take_below(input, (size_t)size) : take_size(input, (size_t)size) - 1;
	off_t start = lseek(fd, (off_t)(from / sizeof words * sizeof words), SEEK_DATA);
	start = start < 0 ? 0 : start;
	require(pread(fd, words, sizeof words, start) > 0);
	for (size_t i = 0; i < SCAN_WORDS; i++)
		if (words[i])
			used[count++] = i;
	size_t kind = take_below(input, 8),
	       word = count && kind ? used[take_below(input, count)] : take_below(input, SCAN_WORDS);
	if (kind == 1)
		word += take_below(input, 4 * LINE_WORDS);
	else if (kind <= 4)
		word = word / LINE_WORDS * LINE_WORDS;
	return (start + (off_t)(word * WORD)) % size;
}

void scribble(struct input *input, int memory_fd)
{
	off_t size = lseek(memory_fd, 0, SEEK_END), at = choose_word(input, memory_fd, size);
	uint64_t word = 0;
	size_t kind = take_below(input, 8);
	input->has_damaged = true;
	if (kind == 0) {
		size_t run = take_size(input, min_size((size_t)(size - at), PATTERN_MAX));
		require(pwrite(memory_fd, pattern_at(take_byte(input)), run, at) > 0);
		return;
	}
	/* A word from elsewhere is one that the library itself wrote, and so may pass its checks. */
	if (kind > 1)
		require(pread(memory_fd, &word, WORD, kind == 2 ? choose_word(input, memory_fd, size) : at) == WORD);
	if (kind > 2)
		damage(input, &word, WORD);
	require(pwrite(memory_fd, &word, WORD, at) == WORD);
}
