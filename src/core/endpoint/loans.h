/* Loans: direct accesses that the software adapter makes without the endpoint's lock. While a loan lasts, the endpoint
 * keeps the connection's link open and frees none of its grants, so end each loan soon. One thread at a time may use a
 * loan. Call these without the endpoint's lock. */
#pragma once

#include <shunt.h>

#include "paths/access.h"

/* Starts as zeros. */
struct loan {
	shunt_connection *connection; /* NULL unless the loan has begun */
};

void loan_begin(struct loan *loan, shunt_connection *connection);
void loan_end(struct loan *loan);

/* Sets *out to the grant for a handle, which is valid until the loan ends. Returns 0; -EAGAIN while the handle is being
 * looked up; or -EOPNOTSUPP if the connection cannot lend it. */
int loan_borrow(const struct loan *loan, const struct shunt_handle *handle, struct remote **out);

/* Does a direct access, and takes no lock. A put's or get's local memory is in `count` pieces, none empty, and need not
 * be registered. Returns 0; -EOPNOTSUPP if the target would have to serve the access; or the error of an invalid
 * access. After an error the last piece has not been copied. */
int loan_access(const struct loan *loan, struct remote *remote, struct access *access, const struct iovec *local,
                size_t count);
