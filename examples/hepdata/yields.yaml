# Made-up yields, in the form of a HEPData table.
independent_variables:
- header: {name: Region}
  values: [{value: low}, {value: high}]
dependent_variables:
- header: {name: Data}
  values: [{value: 52}, {value: 17}]
- header: {name: Top background}
  values: [{value: 30.1}, {value: 9.4}]
- header: {name: Total background}
  values:
  - {value: 48.5, errors: [{symerror: 5.5}]}
  - {value: 18.2, errors: [{symerror: 3.0}]}
- header: {name: Signal}
  values: [{value: 4.0}, {value: 5.5}]
