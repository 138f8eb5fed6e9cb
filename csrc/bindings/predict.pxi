cdef extern from "predict/predict.h" nogil:
    ctypedef enum fr_output:
        FR_LINEAR_PREDICTORS, FR_MEANS, FR_PROBABILITIES, FR_LOG_PROBABILITIES, FR_CLASSES
    ctypedef enum fr_decoding:
        FR_AS_THEY_ARE, FR_RIVALS, FR_VOTES, FR_COUPLED
    int64_t fr_decoded_width(fr_decoding decoding, int64_t outputs)
    ctypedef struct fr_prediction:
        const double *coef
        const double *intercept
        int64_t outputs, label_bytes
        fr_decoding decoding
        fr_output output
        fr_link link
        const int32_t *groups
        const double *offset
        const char *labels
        void *out
    fr_status fr_predict(fr_run *run, const fr_design *x, const fr_prediction *p)


cdef dict _OUTPUTS = {
    "linear": FR_LINEAR_PREDICTORS, "means": FR_MEANS, "probabilities": FR_PROBABILITIES,
    "log": FR_LOG_PROBABILITIES, "classes": FR_CLASSES,
}
cdef dict _DECODINGS = {
    None: FR_AS_THEY_ARE, "rivals": FR_RIVALS, "votes": FR_VOTES, "coupled": FR_COUPLED
}


def predict_linked(
    Run run not None, Design design not None, coef, double intercept, offset, str link
):
    result = np.empty(design.c.rows)
    cdef _Buffer slopes = _hold(coef), offsets = _hold(offset), out = _hold_output(result)
    cdef fr_prediction p
    memset(&p, 0, sizeof(p))
    p.coef, p.intercept, p.offset = _doubles(slopes), &intercept, _doubles(offsets)
    p.outputs, p.output, p.link, p.out = 1, FR_MEANS, _link(link), out.view.buf
    with nogil:
        run.check(fr_predict(&run.c, &design.c, &p))
    return result


def predict(
    Run run not None, Design design not None, coef, intercept, str kind, str link=None,
    str decoding=None, labels=None, groups=None, offset=None
):
    cdef _Buffer slopes = _hold(coef), intercepts = _hold(intercept), items = _hold(labels)
    cdef _Buffer codes = _hold(groups), offsets = _hold(offset)
    cdef fr_prediction p
    memset(&p, 0, sizeof(p))
    p.coef, p.intercept = _doubles(slopes), _doubles(intercepts)
    p.outputs = intercepts.view.len // 8 if groups is None else intercepts.view.shape[1]
    p.groups, p.offset = _int32s(codes), _doubles(offsets)
    p.output = _OUTPUTS[kind]
    p.decoding = _DECODINGS[decoding]
    p.labels, p.label_bytes = <const char *>items.view.buf, items.view.itemsize
    if link is not None:
        p.link = _link(link)
    cdef int64_t width = max(
        fr_decoded_width(p.decoding, p.outputs), 2 if p.output >= FR_PROBABILITIES else 1
    )
    if p.output != FR_CLASSES:
        result = np.empty((design.c.rows, width))
    elif labels is None:
        result = np.empty(design.c.rows, np.int64)
    elif items.view.len == width * p.label_bytes:
        result = np.empty(design.c.rows, labels.dtype)
    else:
        raise ValueError(f"classes_ has {len(labels)} labels, but the model scores {width}.")
    cdef _Buffer out = _hold_output(result)
    p.out = out.view.buf
    with nogil:
        run.check(fr_predict(&run.c, &design.c, &p))
    return result
