#include "base/death_mark.h"

#include <unistd.h>

#include "base/process.h"
#include "base/sys.h"

/* The robust futex list, laid out as struct robust_list_head. The kernel follows only `next`, and may do so between any
 * two of our stores. */
static struct {
	struct robust_link {
		_Atomic(struct robust_link *) next;
	} first;
	long word_offset;
	void *pending;
} head;

struct entry {
	struct robust_link link, *previous;
};

static struct entry *entry_of(_Atomic uint32_t *word)
{
	return (struct entry *)(void *)((char *)word - head.word_offset);
}

void death_mark_add(_Atomic uint32_t *word)
{
	static uint32_t list_epoch, list_thread;
	if (list_epoch != process_epoch) {
		head.first.next = &head.first;
		head.word_offset = sysconf(_SC_PAGESIZE);
		list_epoch = process_epoch;
		list_thread = 0;
	}
	/* This replaces glibc's list, which a thread that locks no robust mutex does not need. A new thread, which
	 * finds the list empty, may have the id of the last. */
	if (list_thread != thread_id() || head.first.next == &head.first)
		sys(SYS_set_robust_list, &head, sizeof head);
	list_thread = thread_id();
	struct entry *entry = entry_of(word);
	struct robust_link *next = head.first.next;
	entry->link.next = next;
	entry->previous = &head.first;
	if (next != &head.first)
		((struct entry *)next)->previous = &entry->link;
	head.first.next = &entry->link;
	*word = thread_id(); /* last, since the peer takes a word that is not 0 for one that the kernel will mark */
}

void death_mark_remove(_Atomic uint32_t *word)
{
	struct entry *entry = entry_of(word);
	struct robust_link *next = entry->link.next;
	entry->previous->next = next;
	if (next != &head.first)
		((struct entry *)next)->previous = entry->previous;
}
