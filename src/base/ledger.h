/* A connection's entry in this process's counter pages (base/ledger_layout.h). Where there can be none, as when
 * descriptors are short, the connection works all the same. These calls are safe in a signal handler. */
#pragma once

#include "base/ledger_layout.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/sys.h"

_Static_assert((int)LEDGER_SHM == PATH_SHM && (int)LEDGER_RDMA == PATH_RDMA && (int)LEDGER_TCP == PATH_TCP,
               "a path is a ledger's path");

/* Starts as zeros. A forked child finds it closed, and may open it again. */
struct account {
	_Atomic uint32_t epoch;
	uint32_t slot;
	struct ledger_entry *entry;
};

enum flow { FLOW_SENT, FLOW_RECEIVED };

/* With the socket's inode and addresses. `reason` is cut to fit. */
void ledger_describe(struct ledger_description *out, enum ledger_face face, enum ledger_path path, int fd,
                     const char *reason);

/* Opens it, or changes what it says. True if this call opened it. */
bool account_open(struct account *account, const struct ledger_description *description);
/* If it is open. */
void account_set_path(struct account *account, enum ledger_path path, const char *reason);
/* When no other thread can use it. */
void account_close(struct account *account);

/* Each runs under a leaf lock. The first is shown every entry from now on as it closes. */
typedef void ledger_reader(const struct ledger_entry *entry);
void ledger_show_closing(ledger_reader *reader);
/* Shows it the open entries, and from then on none. */
void ledger_show_rest(void);

/* Gives the pages' descriptor another number if it has this one. */
void ledger_step_aside(int fd);
/* Closes it, for a program that has no other to spare. `shunt stat` then finds no pages. */
void ledger_give_back_descriptor(void);

static inline bool account_is_open(const struct account *account)
{
	/* Acquire, paired with the release in account_open: the entry is set. */
	return atomic_load_explicit(&account->epoch, memory_order_acquire) == process_epoch;
}

/* Not one step, which would cost as much as a small send: two threads that count at the same instant may lose one. */
static inline void ledger_add(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
	                      memory_order_relaxed);
}

static inline struct ledger_flow *account_flow(const struct account *account, enum flow flow)
{
	return flow == FLOW_SENT ? &account->entry->sent : &account->entry->received;
}

static inline void account_count_open(const struct account *account, enum flow flow, size_t bytes)
{
	struct ledger_flow *counters = account_flow(account, flow);
	ledger_add(&counters->bytes, bytes);
	ledger_add(&counters->messages, 1);
}

/* One message. False if the account is not open. */
static inline bool account_count(const struct account *account, enum flow flow, size_t bytes)
{
	if (unlikely(!account_is_open(account)))
		return false;
	account_count_open(account, flow, bytes);
	return true;
}

static inline void account_count_sleep(const struct account *account, enum flow flow)
{
	if (account_is_open(account))
		ledger_add(&account_flow(account, flow)->sleeps, 1);
}
