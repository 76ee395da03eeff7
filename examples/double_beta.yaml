# A search for neutrinoless double beta decay of germanium-76. The experiment is invented, and its events are simulated.
title: A search for double beta decay
parameter:
  name: S
  label: '$1/T_{1/2}$'
  unit: 1e-27/yr
  variables: {T: {power: -1, scale: 1e27, unit: yr, label: '$T_{1/2}$'}}
nuisances:
  alpha: {normal: [0, 1]}          # moves every efficiency together
  index: {flat: [0, 0.1]}          # the background, in counts / (keV kg yr)
spectra:
  germanium:
    observable: {name: energy, unit: keV, window: [[1940, 2099], [2109, 2180]]}
    partitions: double_beta_partitions.csv
    events: double_beta_events.csv
    nuisances:                     # one of each in every partition
      resolution: {normal: [width, width_error], range: [0, inf]}
    signal:
      # ln 2 times the atoms in 1 kg of germanium-76, times 1e-27
      count: 0.005498 * exposure * (efficiency + alpha * efficiency_error) * S
      shape: {gaussian: {mean: 2039.06, sigma: resolution}}
    backgrounds:
      continuum: {count: 230 * exposure * index, shape: flat}
levels: [90%]
