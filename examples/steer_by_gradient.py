"""Steer a sentence by the gradient of a classifier on z, with the fitted prior to keep it fluent.

python examples/steer_by_gradient.py reviews.csv positive "The soup was cold." "We waited an hour."
"""

import argparse

import torch
from sklearn.linear_model import LogisticRegression

from optimus_hf import LatentSpace, load_sentences

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", help="sentences with labels, of which the first 2,000 are read")
parser.add_argument("label")
parser.add_argument("sentences", nargs="+")
parser.add_argument("--model")
parser.add_argument("--prior-weight", type=float, default=0.05, help="0 shows what the prior is for")
parser.add_argument("--keep-weight", type=float, default=0.05, help="of the likelihood of the sentence itself")
parser.add_argument("--steps", type=int, default=40)
args = parser.parse_args()

space, data = LatentSpace.from_pretrained(args.model, device="cpu"), load_sentences(args.file)[:2000]
size, prior = space.model.config.learned_size, space.model.prior or space.model.standard_prior
classifier = LogisticRegression(C=0.1, max_iter=1000).fit(
    space.posterior(data["text"]).learned.mean, [label == args.label for label in data["label"]]
)
weight, bias = torch.tensor(classifier.coef_[0]).float(), float(classifier.intercept_[0])

start = space.encode(args.sentences)
learned = start[:, :size].clone().requires_grad_()  # a wording stays as it is
optimizer = torch.optim.Adam([learned], lr=0.03)
for _ in range(args.steps):
    z = torch.cat([learned, start[:, size:]], 1)
    objective = (
        10 * torch.nn.functional.logsigmoid(learned @ weight + bias - 5)  # until the odds are well past even
        + args.prior_weight * prior.log_prob(learned)
        + args.keep_weight * space.score(args.sentences, z, gradients=True)
    )
    optimizer.zero_grad()
    (-objective.sum()).backward()
    optimizer.step()

written = space.decode(torch.cat([learned.detach(), start[:, size:]], 1))
chances = classifier.predict_proba(space.posterior(written).learned.mean)[:, 1]
for before, after, chance in zip(args.sentences, written, chances, strict=True):
    print(f"{before}\t{after}\t{chance:.2f}")
