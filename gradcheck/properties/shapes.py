"""Every array has the shape that the notation gives it."""

import numpy as np

from gradcheck.cases import Case, copied
from gradcheck.compare import claimed_gradients
from gradcheck.properties.law import Violated, claim, law, need
from gradcheck.properties.observe import attempt, sizes_of
from gradcheck.subject import Subject


@law("shapes", "forward", severity="warning")
def every_accepted_shape_runs(subject: Subject, case: Case) -> None:
    """Nothing raises, at any depth, width and m that the subject accepts."""
    unroll = subject.unroll
    calls = {
        "the forward pass": lambda params, X, _: subject.forward(params, X),
        "the cost": subject.cost,
        "the backward pass": subject.gradients,
        "the update": subject.step,
        "unrolling": (lambda *_: unroll(np.ones((case.m, 2, 2, 3)))) if unroll else None,
    }
    for what, call in calls.items():
        try:
            if call is not None:
                call(*case.arguments())
        except Exception as error:
            msg = f"{what} raised {error!r}"
            raise Violated(msg) from error


@law("shapes", "forward", severity="warning")
def output_has_a_column_for_each_example(subject: Subject, case: Case) -> None:
    """The output is (n_y, m)."""
    AL = attempt("forward pass", subject.forward, copied(case.params), case.X.copy())
    fits = np.shape(AL) == case.Y.shape or (np.ndim(AL) < 2 and np.size(AL) == case.Y.size)
    claim(fits, f"the output has shape {np.shape(AL)}, not {case.Y.shape}")


@law("shapes", "backward")
def gradients_are_shaped_like_parameters(subject: Subject, case: Case) -> None:
    """dW and db have the shapes of W and b, give or take an axis of length 1."""
    need(subject.gradients, "there are no gradients")
    given = attempt("backward pass", claimed_gradients, subject, case)
    for name, value in case.params.items():
        claim(f"d{name}" in given, f"d{name} is missing")
        shape = given[f"d{name}"].shape
        claim(shape == value.shape, f"d{name} has shape {shape}, but {name} has {value.shape}")


@law("shapes", "initialiser", severity="warning", audited=True)
def initialiser_gives_each_layer_its_shapes(subject: Subject, case: Case) -> None:
    """W{l} starts as (n_l, n_{l-1}) and b{l} as (n_l, 1), whatever m is."""
    fresh = attempt("initialiser", subject.initialise, sizes_of(case))
    for name, value in case.params.items():
        claim(name in fresh, f"the initialiser makes no {name}")
        shape = np.shape(fresh[name])
        fits = np.squeeze(fresh[name]).shape == value.squeeze().shape
        claim(fits, f"for sizes {sizes_of(case)}, {name} has shape {shape}, not {value.shape}")


@law("shapes", "forward")
def images_unroll_to_columns(subject: Subject, case: Case) -> None:
    """m images of h x w x 3 unroll to (3hw, m), one image a column."""
    images = np.random.default_rng(case.seed).random((case.m, len(case.X), 2, 3))
    X = attempt("function that unrolls images", subject.unroll, images.copy())
    shape = (images[0].size, case.m)
    claim(np.shape(X) == shape, f"images {images.shape} unroll to {np.shape(X)}, not {shape}")
    for i, image in enumerate(images):
        own = np.allclose(np.sort(X[:, i]), np.sort(image, axis=None))
        claim(own, f"column {i} does not hold the pixels of image {i}")
