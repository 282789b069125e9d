/* Calls from rdma-core 59 and later that programs make without asking whether the device has them. */
#include <stdlib.h>
#include <unistd.h>

#include "faces/verbs/face.h"

/* struct ibv_buf, which programs do not look into. */
struct buffer {
	struct ibv_pd *domain;
	char *base;
	size_t size;
};

/* The layout of struct ibv_mr_init_attr, and the bits of its comp_mask that the device supports. */
struct registration {
	size_t length;
	int access;
	uint64_t comp_mask, iova;
	void *address;
	int fd;
	uint64_t fd_offset;
	void *dma_handle;
	struct buffer *buffer;
};
enum { HAS_IOVA = 1 << 0, HAS_ADDRESS = 1 << 1, HAS_BUFFER = 1 << 5 };

static void *allocate_buffer(struct ibv_pd *domain, size_t size, struct buffer **out)
{
	struct buffer *buffer = malloc(sizeof *buffer);
	void *base = NULL;
	int error = size == 0 ? EINVAL : buffer ? posix_memalign(&base, (size_t)sysconf(_SC_PAGESIZE), size) : ENOMEM;
	if (error) {
		free(buffer);
		errno = error;
		return NULL;
	}
	*buffer = (struct buffer){ domain, base, size };
	*out = buffer;
	return memset(base, 0, size);
}
EXPORT_AS(allocate_buffer, ibv_alloc_buf);

static void free_buffer(struct buffer *buffer)
{
	free(buffer->base);
	free(buffer);
}
EXPORT_AS(free_buffer, ibv_free_buf);

static int export_buffer(struct buffer *buffer)
{
	(void)buffer;
	return minus_one_or_zero(-ENODATA); /* as for any buffer that is not a DMA-buf */
}
EXPORT_AS(export_buffer, ibv_export_buf_dmabuf_fd);

static bool is_in_buffer(const struct ibv_pd *domain, const struct registration *wanted)
{
	const struct buffer *buffer = wanted->buffer;
	const size_t offset = buffer ? (uintptr_t)wanted->address - (uintptr_t)buffer->base : 0;
	return buffer && buffer->domain == domain && offset <= buffer->size && wanted->length <= buffer->size - offset;
}

static struct ibv_mr *register_extended(struct ibv_pd *domain, struct registration *wanted)
{
	struct ibv_mr *made = NULL;
	const uint64_t mask = wanted->comp_mask;
	if (mask & ~(uint64_t)(HAS_IOVA | HAS_ADDRESS | HAS_BUFFER))
		return object_or_null(-EOPNOTSUPP, &made);
	if (!(mask & HAS_ADDRESS) || ((mask & HAS_BUFFER) && !is_in_buffer(domain, wanted)))
		return object_or_null(-EINVAL, &made);
	return ibv_reg_mr_iova2(domain, wanted->address, wanted->length,
	                        mask & HAS_IOVA ? wanted->iova : (uintptr_t)wanted->address, (unsigned)wanted->access);
}
EXPORT_AS(register_extended, ibv_reg_mr_ex);

static struct ibv_mr *register_buffer(struct ibv_pd *domain, struct buffer *buffer, void *address, size_t length,
                                      int access)
{
	return register_extended(domain, &(struct registration){ .length = length,
	                                                         .access = access,
	                                                         .comp_mask = HAS_ADDRESS | HAS_BUFFER,
	                                                         .address = address,
	                                                         .buffer = buffer });
}
EXPORT_AS(register_buffer, ibv_reg_buf_mr);
