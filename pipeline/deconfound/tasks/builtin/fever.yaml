instruction: Decide whether the evidence supports or refutes the claim. Go by the evidence alone, not by what you know.
fields: [evidence, claim]
labels: [supports, refutes]
examples:
  - evidence: The Danube flows through ten countries before it reaches the Black Sea.
    claim: The Danube does not stay within one country.
    reasoning: The evidence says the Danube flows through ten countries, which agrees with the claim.
    label: supports
  - evidence: Harbour Lights is a 1987 novel by the Irish writer Nora Keane.
    claim: Harbour Lights was published in the 1990s.
    reasoning: The evidence dates the novel to 1987, which conflicts with the 1990s in the claim.
    label: refutes
