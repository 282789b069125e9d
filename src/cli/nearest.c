#include "cli/nearest.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { EDITS_MAX = 3, LETTERS_PER_EDIT = 3, PREFIX_MIN = 3 };
/* A word that only shares a prefix with a name counts as near, but farther than any typing error. */
enum { PREFIX_DISTANCE = EDITS_MAX + 1, FAR = PREFIX_DISTANCE + 1 };

static size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

static int fold(char letter)
{
	return letter == '_' ? '-' : tolower((unsigned char)letter);
}

static bool alike(char a, char b)
{
	return fold(a) == fold(b);
}

/* The edit distance: an edit adds, drops or changes a letter, or swaps two neighbours. Both strings must be shorter
 * than NEAREST_NAME_MAX. */
static size_t count_edits(const char *word, size_t word_length, const char *name, size_t name_length)
{
	uint8_t edits[NEAREST_NAME_MAX][NEAREST_NAME_MAX];
	for (size_t w = 0; w <= word_length; w++) {
		for (size_t n = 0; n <= name_length; n++) {
			size_t best = w + n;
			if (w && n) {
				best = least(edits[w - 1][n], edits[w][n - 1]) + 1;
				best = least(best, (size_t)edits[w - 1][n - 1] + !alike(word[w - 1], name[n - 1]));
			}
			if (w > 1 && n > 1 && alike(word[w - 1], name[n - 2]) && alike(word[w - 2], name[n - 1]))
				best = least(best, (size_t)edits[w - 2][n - 2] + 1);
			edits[w][n] = (uint8_t)best;
		}
	}
	return edits[word_length][name_length];
}

static bool start_alike(const char *word, const char *name, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (!alike(word[i], name[i]))
			return false;
	return true;
}

static size_t distance_between(const char *word, size_t word_length, const char *name)
{
	size_t name_length = strlen(name), shorter = least(word_length, name_length);
	if (word_length >= NEAREST_NAME_MAX || name_length >= NEAREST_NAME_MAX)
		return FAR;
	/* A wrong guess is worse than showing the list, so a short word is allowed few edits. */
	size_t edits = count_edits(word, word_length, name, name_length);
	if (edits <= least(EDITS_MAX, (word_length > name_length ? word_length : name_length) / LETTERS_PER_EDIT))
		return edits;
	return shorter >= PREFIX_MIN && start_alike(word, name, shorter) ? PREFIX_DISTANCE : FAR;
}

void nearest_offer(struct nearest *nearest, const char *prefix, const char *name)
{
	name_list_add(nearest->offered, prefix, name);
	size_t distance = distance_between(nearest->word, nearest->length, name);
	if (distance >= (nearest_is_found(nearest) ? nearest->distance : FAR))
		return;
	nearest->distance = distance;
	snprintf(nearest->name, sizeof nearest->name, "%s%s", prefix, name);
}

struct advice nearest_advice(const struct nearest *nearest)
{
	struct advice out;
	if (nearest_is_found(nearest))
		snprintf(out.text, sizeof out.text, "did you mean '%s'?", nearest->name);
	else
		snprintf(out.text, sizeof out.text, "choose from %s", nearest->offered);
	return out;
}
