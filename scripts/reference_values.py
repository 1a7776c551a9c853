"""Refit the tests' reference cases with lme4, and rewrite `tests/stats/lme4.json`.

Run from the repository's root, with R's lme4 and jsonlite installed:
    python -m scripts.reference_values
"""

import json
import subprocess
from pathlib import Path

from tests.stats.lme4_cases import cases

R = """
suppressMessages(library(lme4))
scores <- read.csv(file("stdin"))
scores$lapse <- scores$lapse_years
scores$race <- factor(scores$race, c("a", "B", "c"))
pooled <- with(scores, c(enroll_quality[!duplicated(subject)], probe_quality))
for (name in c("enroll_quality", "probe_quality"))
  scores[[name]] <- as.vector(scale(scores[[name]], mean(pooled), sd(pooled)))
control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-11, maxfun = 1e6), calc.derivs = FALSE)
model <- suppressMessages(lmer(scale(score) ~ %s + (%s | subject), scores, FALSE, control))
cat(jsonlite::toJSON(digits = 10, auto_unbox = TRUE, list(
  fixed = unname(fixef(model)), covariance = unname(VarCorr(model)$subject[, ]),
  residual = sigma(model)^2, deviance = deviance(model), aic = AIC(model), bic = BIC(model),
  first_subject = unname(unlist(coef(model)$subject[1, 1:2])))))
"""


def main() -> None:
    lines = []
    for name, (table, fixed, random) in cases().items():
        command = ["Rscript", "-e", (R % (fixed, random)).strip()]
        fit = subprocess.check_output(command, input=table.to_csv(index=False), text=True)
        lines.append(f' "{name}": {json.dumps(json.loads(fit))}')
    Path("tests/stats/lme4.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
