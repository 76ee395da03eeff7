# Physical units for examples/mass_scan.yaml. The cross-sections are made up.
axes:
  mass: {label: "$m_{Z'}$"}
cross_section:
  label: '$\sigma \times \mathcal{B}$'
  unit: fb
  theory_label: "Predicted $Z'$"
  theory: {200: 95 +- 8%, 300: 36 +- 10%, 400: 15 +- 12%, 500: 6.4 +- 14%, 600: 2.9 +- 16%, 700: 1.3 +- 18%}
