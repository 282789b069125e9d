#include "cli/bench/kind.h"

#include "cli/flags.h"

#include <shunt.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { FULL_NAME_MAX = 64 };

static struct kind *kinds;

void kind_register(struct kind *kind, const struct kind *model, const struct variant *variant)
{
	*kind = *model;
	kind->variant = variant->name;
	kind->traits |= variant->traits;
	kind->headline_size = variant->headline_size;
	struct kind **place = &kinds;
	while (*place && (*place)->order <= kind->order)
		place = &(*place)->next;
	kind->next = *place;
	*place = kind;
}

const struct kind *kind_first(void)
{
	return kinds;
}

const struct kind *kind_find(const char *name, const char *variant)
{
	const struct kind *kind = kinds;
	while (kind && (strcmp(kind->name, name) != 0 || strcmp(kind->variant, variant) != 0))
		kind = kind->next;
	return kind;
}

bool kind_takes_size(const struct kind *kind, uint64_t size)
{
	return kind->traits & MESSAGES ? size <= SHUNT_MESSAGE_MAX : size > 0 && size <= MESSAGE_SIZE_MAX;
}

static void format_full_name(const struct kind *kind, char out[FULL_NAME_MAX])
{
	snprintf(out, FULL_NAME_MAX, "%s-%s", kind->variant, kind->name);
}

/* Finds the first character of `separators` in `text`. Returns the text after it if it is `wanted`, and otherwise
 * NULL. */
static const char *after(const char *text, const char *separators, char wanted)
{
	text += strcspn(text, separators);
	return *text == wanted ? text + 1 : NULL;
}

static const char *next_item(const char *item)
{
	return after(item, ",", ',');
}

static const char *next_word(const char *word)
{
	return after(word, ",-", '-');
}

static bool same_up_to(const char *separators, const char *left, const char *right)
{
	size_t length = strcspn(left, separators);
	return length == strcspn(right, separators) && strncasecmp(left, right, length) == 0;
}

static bool has_word(const char *full_name, const char *wanted)
{
	for (const char *word = full_name; word; word = next_word(word))
		if (same_up_to(",-", word, wanted))
			return true;
	return false;
}

static const struct kind *named_in_full(const char *item)
{
	char full_name[FULL_NAME_MAX];
	for (const struct kind *kind = kinds; kind; kind = kind->next) {
		format_full_name(kind, full_name);
		if (same_up_to(",", item, full_name))
			return kind;
	}
	return NULL;
}

static bool item_picks(const char *item, const struct kind *kind)
{
	const struct kind *named = named_in_full(item);
	if (named)
		return kind == named;
	char full_name[FULL_NAME_MAX];
	format_full_name(kind, full_name);
	for (const char *word = item; word; word = next_word(word))
		if (!has_word(full_name, word))
			return same_up_to(",", item, "all");
	return true;
}

static bool is_word_of_a_name(const char *word)
{
	char full_name[FULL_NAME_MAX];
	for (const struct kind *kind = kinds; kind; kind = kind->next) {
		format_full_name(kind, full_name);
		if (has_word(full_name, word))
			return true;
	}
	return false;
}

static void offer_names(struct nearest *nearest, const struct kind *kind)
{
	char full_name[FULL_NAME_MAX], *rest = full_name;
	format_full_name(kind, full_name);
	while (rest)
		nearest_offer(nearest, "", strsep(&rest, "-"));
	/* Offer the full name too, for a word typed with another separator, as in put_latency. */
	format_full_name(kind, full_name);
	nearest_offer(nearest, "", full_name);
}

static void suggest_for_item(const char *list, const char *item)
{
	const char *word = item;
	while (word && is_word_of_a_name(word))
		word = next_word(word);
	if (!word)
		return;
	struct nearest nearest = { .word = word, .length = strcspn(word, ",-") };
	for (const struct kind *kind = kinds; kind; kind = kind->next)
		offer_names(&nearest, kind);
	if (word == item && !next_word(word))
		nearest_offer(&nearest, "", "all");
	flags_suggest("test", list, &nearest);
}

static int refuse_list(const char *list, const char *item)
{
	suggest_for_item(list, item);
	char variants[NAME_LIST_MAX] = "", names[NAME_LIST_MAX] = "";
	for (const struct kind *kind = kinds; kind; kind = kind->next) {
		bool new_variant = true, new_name = true;
		for (const struct kind *earlier = kinds; earlier != kind; earlier = earlier->next) {
			new_variant &= strcmp(earlier->variant, kind->variant) != 0;
			new_name &= strcmp(earlier->name, kind->name) != 0;
		}
		if (new_variant)
			name_list_add(variants, "", kind->variant);
		if (new_name)
			name_list_add(names, "", kind->name);
	}
	return fail("--test '%s' is not valid: it must be 'all' or a comma-separated list of names such as "
	            "stream-bandwidth, or of their words. A name starts with one of %s, and ends with one of %s",
	            list, variants, names);
}

int kind_list_check(const char *list)
{
	for (const char *item = list; item; item = next_item(item)) {
		const struct kind *kind = kinds;
		while (kind && !item_picks(item, kind))
			kind = kind->next;
		if (!kind)
			return refuse_list(list, item);
	}
	return 0;
}

bool kind_list_picks(const char *list, const struct kind *kind)
{
	for (const char *item = list; item; item = next_item(item))
		if (item_picks(item, kind))
			return true;
	return false;
}

int trial_send_setup(struct trial *trial, const void *bytes, size_t length)
{
	return control_send(trial->benchmark->control, FRAME_SETUP, bytes, length);
}

int trial_receive_setup(struct trial *trial, void *bytes, size_t length)
{
	struct frame frame;
	/* Wait longer than the other end may spend connecting, so that the user sees that end's reason for a
	 * failure. */
	int status = control_expect(trial->benchmark->control, FRAME_SETUP, &frame, 2 * STALL_LIMIT_MS);
	if (status < 0)
		return status;
	if (frame.length != length)
		return fail("the other end sent %zu set-up bytes in place of %zu", frame.length, length);
	memcpy(bytes, frame.payload, length);
	return 0;
}

bool benchmark_blocks(const struct benchmark *benchmark)
{
	return benchmark->params->blocking ||
	       (!benchmark->params->nonblocking && placement_shares_cpu(&benchmark->placement));
}
