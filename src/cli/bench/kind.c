#include "cli/bench/kind.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { FULL_NAME_MAX = 64 };

static struct kind *kinds;

void kind_register(struct kind *kind)
{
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

static void format_full_name(const struct kind *kind, char out[FULL_NAME_MAX])
{
	snprintf(out, FULL_NAME_MAX, "%s-%s", kind->variant, kind->name);
}

static bool word_is(const char *word, const char *name)
{
	size_t length = strcspn(word, ",");
	return strlen(name) == length && strncasecmp(word, name, length) == 0;
}

static bool word_picks(const char *word, const struct kind *kind)
{
	char full_name[FULL_NAME_MAX];
	format_full_name(kind, full_name);
	return word_is(word, kind->name) || word_is(word, kind->variant) || word_is(word, full_name);
}

static const char *next_word(const char *word)
{
	const char *comma = strchr(word, ',');
	return comma ? comma + 1 : NULL;
}

static int refuse_list(const char *list)
{
	char allowed[NAME_LIST_MAX] = "", full_name[FULL_NAME_MAX];
	for (const struct kind *kind = kinds; kind; kind = kind->next) {
		format_full_name(kind, full_name);
		name_list_add(allowed, "", full_name);
	}
	return fail(
		"--test '%s' is not valid: it must be a comma-separated list from %s, or either half of such a name",
		list, allowed);
}

int kind_list_check(const char *list)
{
	for (const char *word = list; word; word = next_word(word)) {
		const struct kind *kind = kinds;
		while (kind && !word_picks(word, kind))
			kind = kind->next;
		if (!kind)
			return refuse_list(list);
	}
	return 0;
}

bool kind_list_picks(const char *list, const struct kind *kind)
{
	for (const char *word = list; word; word = next_word(word))
		if (word_picks(word, kind))
			return true;
	return false;
}

int trial_send_setup(struct trial *trial, const void *bytes, size_t length)
{
	return control_send(trial->session->control, FRAME_SETUP, bytes, length);
}

int trial_receive_setup(struct trial *trial, void *bytes, size_t length)
{
	struct frame frame;
	/* Longer than the other end may spend on connecting, so that its account of a failure is the one heard. */
	int status = control_expect(trial->session->control, FRAME_SETUP, &frame, 2 * STALL_LIMIT_MS);
	if (status < 0)
		return status;
	if (frame.length != length)
		return fail("the other end sent %zu set-up bytes in place of %zu", frame.length, length);
	memcpy(bytes, frame.payload, length);
	return 0;
}

bool session_blocks(const struct session *session)
{
	return session->params->blocking ||
	       (!session->params->nonblocking && placement_shares_cpu(&session->placement));
}
