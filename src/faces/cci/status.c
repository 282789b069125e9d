#include "faces/cci/status.h"

int call_status(int error)
{
	switch (-error) {
	case 0:
	case EINVAL:
	case ETIMEDOUT:
	case ENOMEM:
	case ENODEV:
	case ENETDOWN:
	case EBUSY:
	case ERANGE:
	case EAGAIN:
	case ENOBUFS:
	case EMSGSIZE:
	case EADDRNOTAVAIL:
	case ECONNREFUSED:
		return -error;
	case EADDRINUSE:
		return CCI_EBUSY;
	case EMFILE:
	case ENFILE:
		return CCI_ENOMEM;
	case EBADF:
	case EFAULT:
		return CCI_EINVAL;
	case EACCES:
	case EAFNOSUPPORT:
	case EHOSTUNREACH:
	case ENETUNREACH:
	case ENOENT:
	case ENXIO:
		return CCI_EADDRNOTAVAIL;
	default:
		return CCI_ERROR;
	}
}

int failure_status(int error)
{
	switch (-error) {
	case EBADF:
	case EINVAL:
	case EMSGSIZE:
	case ENOMEM:
	case ETIMEDOUT:
		return call_status(error);
	case EAGAIN:
		return CCI_ENOBUFS;
	case ENOBUFS:
		return CCI_ERR_RNR;
	case EACCES:
	case EFAULT:
	case ENOENT:
	case ERANGE:
		return CCI_ERR_RMA_HANDLE;
	default:
		return CCI_ERR_DISCONNECTED;
	}
}

/* Programs know only three outcomes. cci_shunt_event_reason has the rest. */
int connect_status(int error)
{
	switch (-error) {
	case 0:
		return CCI_SUCCESS;
	case ETIMEDOUT:
	case EHOSTUNREACH:
	case ENETUNREACH:
		return CCI_ETIMEDOUT;
	default:
		return CCI_ECONNREFUSED;
	}
}

#define NAMED(status) [status] = #status

const char *cci_strerror(cci_endpoint_t *endpoint, enum cci_status status)
{
	static const char *const names[] = {
		NAMED(CCI_SUCCESS),
		NAMED(CCI_ERROR),
		NAMED(CCI_ERR_DISCONNECTED),
		NAMED(CCI_ERR_RNR),
		NAMED(CCI_ERR_DEVICE_DEAD),
		NAMED(CCI_ERR_RMA_HANDLE),
		NAMED(CCI_ERR_RMA_OP),
		NAMED(CCI_ERR_NOT_IMPLEMENTED),
		NAMED(CCI_ERR_NOT_FOUND),
		NAMED(CCI_EINVAL),
		NAMED(CCI_ETIMEDOUT),
		NAMED(CCI_ENOMEM),
		NAMED(CCI_ENODEV),
		NAMED(CCI_ENETDOWN),
		NAMED(CCI_EBUSY),
		NAMED(CCI_ERANGE),
		NAMED(CCI_EAGAIN),
		NAMED(CCI_ENOBUFS),
		NAMED(CCI_EMSGSIZE),
		NAMED(CCI_ENOMSG),
		NAMED(CCI_EADDRNOTAVAIL),
		NAMED(CCI_ECONNREFUSED),
	};
	(void)endpoint;
	return (size_t)status < sizeof names / sizeof *names && names[status] ? names[status] : "unknown error";
}
