cdef extern from "remote/remote.h" nogil:
    ctypedef struct fr_transport:
        c_bool (*ask)(
            void *host, fr_run *run, const char *request, int64_t size, double *total, int64_t count
        ) noexcept nogil
        void *host
    fr_design fr_remote_design(
        const fr_design *stand_in, int64_t rows, int64_t blocks, fr_transport *transport
    )
    fr_status fr_serve(
        fr_run *run, const char *request, int64_t size, const fr_data *block, double **total,
        int64_t *count
    )
    fr_status fr_merge_sums(
        fr_run *run, const char *request, int64_t size, const double **parts, int64_t part_count,
        double **total, int64_t *count
    )


cdef c_bool _ask(
    void *host, fr_run *run, const char *request, int64_t size, double *total, int64_t count
) noexcept with gil:
    try:
        if request == NULL:
            raise TypeError("This method cannot work on data in blocks. Compute the data first.")
        np.asarray(<double[:count]>total)[:] = (<object>host)(request[:size], count)
    except BaseException as error:
        (<Run>run.host).error = error
        return True
    return False


cdef class RemoteData(Data):
    cdef fr_transport transport
    cdef object ask

    def place(self, int64_t rows, int64_t blocks, double entries, double pairs, ask):
        cdef Design design = Design.__new__(Design)
        self.ask, design.held = ask, self.design
        self.transport.ask, self.transport.host = _ask, <void *>ask
        design.c = fr_remote_design(&self.design.c, rows, blocks, &self.transport)
        design.c.row_entries, design.c.row_pairs = entries, pairs
        self.design, self.c.x = design, &design.c


def row_costs(Design design not None):
    return design.c.row_entries, design.c.row_pairs


def serve(Run run not None, bytes request not None, Data block not None):
    cdef const char *start = request
    cdef int64_t size = len(request), count = 0
    cdef double *total = NULL
    with nogil:
        run.check(fr_serve(&run.c, start, size, &block.c, &total, &count))
    return _copied(total, count)


def merge_sums(Run run not None, bytes request not None, parts):
    cdef const char *start = request
    cdef int64_t k, size = len(request), count = 0, part_count = len(parts)
    cdef double *total = NULL
    room = np.empty(part_count, np.uintp)
    pointers = <const double **>_items(room)
    for k in range(part_count):
        pointers[k] = _input(parts[k])
    with nogil:
        run.check(fr_merge_sums(&run.c, start, size, pointers, part_count, &total, &count))
    return _copied(total, count)
