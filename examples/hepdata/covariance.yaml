# The covariance of the total background in yields.yaml.
independent_variables:
- header: {name: First region}
  values: [{value: low}, {value: low}, {value: high}, {value: high}]
- header: {name: Second region}
  values: [{value: low}, {value: high}, {value: low}, {value: high}]
dependent_variables:
- header: {name: Covariance}
  values: [{value: 30.25}, {value: 8.25}, {value: 8.25}, {value: 9.0}]
