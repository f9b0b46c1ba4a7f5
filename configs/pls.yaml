# The two-stage PLS human detector (Schwartz, Kembhavi, Harwood and Davis, 2009), for INRIA.
kind: pls
rounds: 4
components: 20
first_features: 2210
negatives:
  per_round: 5000
  pool: 10000
