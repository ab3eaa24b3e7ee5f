import numpy as np

from zoo.backends import lookup as backends
from zoo.base.arrays import relayout


def first_layer_gradient(model, batch):
    """Of a random mix of a built model's outputs, in training mode. A plain sum of a softmax would have none."""
    _, built = backends.identify(model)
    graph = built.spec.graph
    first = next(name for name, param in graph.params.items() if param.is_kernel)
    batch = np.ascontiguousarray(relayout(batch, "NCHW", built.data_format))
    rng = np.random.default_rng(0)

    def mix(outputs):
        outputs = outputs if isinstance(outputs, list) else [outputs]
        return [(output, rng.normal(size=tuple(output.shape)).astype(np.float32)) for output in outputs]

    if backends.owner_name(model) == "tf":
        import tensorflow as tf

        from zoo.tf.model import variables

        with tf.GradientTape() as tape:
            loss = sum(tf.reduce_sum(output * shares) for output, shares in mix(model(batch, training=True)))
        return tape.gradient(loss, variables(model, graph)[first]).numpy()

    import paddle

    from zoo.paddle.model import variables

    model.train()
    sum((output * paddle.to_tensor(shares)).sum() for output, shares in mix(model(paddle.to_tensor(batch)))).backward()
    return variables(model, graph)[first].grad.numpy()
