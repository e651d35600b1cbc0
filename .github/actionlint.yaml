paths:
  .github/workflows/wheel.yml:
    ignore:
      # GitHub's job context has these, and actionlint 1.7.12 does not know them.
      - 'property "workflow_(repository|sha|ref)" is not defined'
