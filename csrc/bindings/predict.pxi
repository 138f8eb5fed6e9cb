cdef extern from "predict/predict.h" nogil:
    ctypedef enum fr_output:
        FR_LINEAR_PREDICTORS, FR_MEANS, FR_PROBABILITIES, FR_LOG_PROBABILITIES, FR_CLASSES
    ctypedef enum fr_decoding:
        FR_NO_DECODING, FR_ONE_VS_REST, FR_VOTES, FR_COUPLED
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
    None: FR_NO_DECODING, "one-vs-rest": FR_ONE_VS_REST, "votes": FR_VOTES, "coupled": FR_COUPLED
}


def predict_linked(
    Run run not None, Design design not None, coef, double intercept, offset, str link
):
    result = np.empty(design.c.rows)
    cdef fr_prediction p
    memset(&p, 0, sizeof(p))
    p.coef, p.intercept, p.offset = _input(coef), &intercept, _input(offset)
    p.outputs, p.output, p.link, p.out = 1, FR_MEANS, _link(link), _output(result)
    with nogil:
        run.check(fr_predict(&run.c, &design.c, &p))
    return result


cdef object _set_output(fr_prediction *p, int64_t rows, str kind, str link, str decoding, labels):
    """Says what a prediction is to give, and returns the new array that it will fill."""
    p.output, p.decoding = _OUTPUTS[kind], _DECODINGS[decoding]
    if link is not None:
        p.link = _link(link)
    cdef int64_t width = max(
        fr_decoded_width(p.decoding, p.outputs), 2 if p.output >= FR_PROBABILITIES else 1
    )
    if p.output != FR_CLASSES:
        result = np.empty((rows, width))
    elif labels is None:
        result = np.empty(rows, np.int64)
    elif len(labels) == width:
        result = np.empty(rows, labels.dtype)
        p.labels, p.label_bytes = <char *>_items(labels), labels.itemsize
    else:
        raise ValueError(f"classes_ has {len(labels)} labels, but the model scores {width}.")
    p.out = _output(result)
    return result


def predict(
    Run run not None, Design design not None, coef, intercept, str kind, str link=None,
    str decoding=None, labels=None, groups=None, offset=None
):
    cdef fr_prediction p
    memset(&p, 0, sizeof(p))
    p.coef, p.intercept, p.offset = _input(coef), _input(intercept), _input(offset)
    p.outputs = intercept.size if groups is None else intercept.shape[1]
    p.groups = <int32_t *>_items(groups)
    result = _set_output(&p, design.c.rows, kind, link, decoding, labels)
    with nogil:
        run.check(fr_predict(&run.c, &design.c, &p))
    return result
