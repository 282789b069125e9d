#include "core/endpoint/loans.h"

#include "core/endpoint/operation.h"

void loan_begin(struct loan *loan, shunt_connection *connection)
{
	endpoint_enter_unbiased(connection->endpoint);
	connection->loans++;
	connection->references++;
	endpoint_leave(connection->endpoint);
	loan->connection = connection;
}

void loan_end(struct loan *loan)
{
	shunt_connection *connection = loan->connection;
	shunt_endpoint *endpoint = connection->endpoint;
	endpoint_enter_unbiased(endpoint);
	if (--connection->loans == 0)
		remotes_free_retired(connection);
	connection_unreference(connection);
	endpoint_leave(endpoint);
	loan->connection = NULL;
}

/* A grant has one borrower for good, even if the peer gives its handle to two: an access may change its mapping. */
static int borrow(const struct loan *loan, const struct shunt_handle *handle, struct remote **out)
{
	shunt_connection *connection = loan->connection;
	if (connection->state != CONNECTION_OPEN || connection->link->path != PATH_SHM)
		return -EOPNOTSUPP;
	struct remote *remote = remote_find(connection, handle);
	if (!remote) {
		connection_look_up(connection, handle);
		return -EAGAIN;
	}
	struct known_remote *known = container_of(remote, struct known_remote, remote);
	if (known->borrower && known->borrower != loan)
		return -EOPNOTSUPP;
	known->borrower = loan;
	*out = remote;
	return 0;
}

int loan_borrow(const struct loan *loan, const struct shunt_handle *handle, struct remote **out)
{
	endpoint_enter_unbiased(loan->connection->endpoint);
	int result = borrow(loan, handle, out);
	endpoint_leave(loan->connection->endpoint);
	return result;
}

static int access_once(shunt_connection *connection, struct remote *remote, struct access *access)
{
	return likely(remote->grant.way < WAY_SERVED) ? access_directly(connection, remote, access) : -EOPNOTSUPP;
}

/* The whole is checked first, so that an invalid access changes no byte. */
static int access_in_pieces(shunt_connection *connection, struct remote *remote, struct access access,
                            const struct iovec *local, size_t count)
{
	int error = access_check(&access, remote->grant.address, remote->grant.size, remote->grant.rights);
	for (size_t i = 0; i < count && !error; access.offset += local[i++].iov_len) {
		access.local = local[i].iov_base;
		access.size = local[i].iov_len;
		error = access_once(connection, remote, &access);
	}
	return error;
}

int loan_access(const struct loan *loan, struct remote *remote, struct access *access, const struct iovec *local,
                size_t count)
{
	access->local = local->iov_base;
	return likely(count == 1) || access_is_atomic(access->kind)
	               ? access_once(loan->connection, remote, access)
	               : access_in_pieces(loan->connection, remote, *access, local, count);
}
