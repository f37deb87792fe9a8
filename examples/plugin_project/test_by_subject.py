"""Where gradcheck cannot wire a network by itself, describe it as a Subject."""

import net

import gradcheck


def forward(params, X):
    return net.forward_propagation(X, params)[0]


def gradients(params, X, Y):
    return net.backward_propagation(params, net.forward_propagation(X, params)[1], X, Y)


test_net = gradcheck.suite(
    gradcheck.Subject(
        forward=forward,
        cost=lambda params, X, Y: net.compute_cost(forward(params, X), Y),
        gradients=gradients,
        sizes=(None, None, None),  # two layers, of any widths
    )
)
