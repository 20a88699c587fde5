import { type ComponentChildren, createContext } from "preact"
import { useContext, useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks"
import { Problem } from "./layout.tsx"
import { messageOf } from "./load.ts"
import { visible } from "./words.ts"

/** A field's trimmed text by its name; "" if it is blank or unticked. */
export type Values = (name: string) => string

interface Fault {
  readonly field: string | null
  readonly message: string
}

const FaultContext = createContext<Fault | null>(null)

/** The API's messages start with the path of the field to blame, as in `rules[2].merchant: must be…`. */
const faultIn = (form: HTMLFormElement, message: string): Fault => {
  const [, path = "", rule = ""] = /^(\S+): (.*)$/s.exec(message) ?? []
  const field = path
    .split(/[.[\]]/)
    .findLast((name) => name !== "" && form.querySelector(`[name="${CSS.escape(name)}"]`))
  return field ? { field, message: `This ${rule}.` } : { field: null, message }
}

interface FormProps {
  readonly submit: string
  readonly danger?: boolean
  readonly onSubmit: (values: Values) => Promise<unknown>
  readonly onCancel?: () => void
  /** The field that takes any error which names no other. */
  readonly blame?: string
  readonly children?: ComponentChildren
}

export const Form = ({ submit, danger, onSubmit, onCancel, blame, children }: FormProps) => {
  const [fault, setFault] = useState<Fault | null>(null)
  const [busy, setBusy] = useState(false)
  const ref = useRef<HTMLFormElement>(null)
  useEffect(() => {
    if (fault) ref.current?.querySelector<HTMLElement>("[aria-invalid=true]")?.focus()
  }, [fault])
  const send = async (form: HTMLFormElement) => {
    const data = new FormData(form)
    setBusy(true)
    setFault(null)
    await onSubmit((name) => String(data.get(name) ?? "").trim()).catch((error) => {
      const found = faultIn(form, messageOf(error))
      setFault({ ...found, field: found.field ?? blame ?? null })
    })
    setBusy(false)
  }
  return (
    <form
      ref={ref}
      class="form"
      onSubmit={(event) => {
        event.preventDefault()
        if (!busy) send(event.currentTarget)
      }}
    >
      <FaultContext.Provider value={fault}>{children}</FaultContext.Provider>
      <Problem message={fault?.field === null ? fault.message : undefined} />
      <div class="buttons end">
        {onCancel && (
          <button type="button" onClick={onCancel}>
            Cancel
          </button>
        )}
        <button type="submit" class={danger ? "danger" : "primary"} aria-disabled={busy}>
          {submit}
        </button>
      </div>
    </form>
  )
}

interface FieldProps {
  readonly name: string
  readonly label: string
  readonly hint?: string
  /** What it holds at first. */
  readonly value?: string | number | null
  readonly placeholder?: string
  readonly kind?: "text" | "password" | "date" | "dollars"
  /** Makes it a text area. */
  readonly rows?: number
  /** Makes it a menu, of labels by value. */
  readonly choices?: Readonly<Record<string, string>>
  readonly onChange?: (value: string) => void
}

export const Field = ({
  name,
  label,
  hint,
  value,
  placeholder,
  kind = "text",
  rows,
  choices,
  onChange,
}: FieldProps) => {
  const id = useId()
  const fault = useContext(FaultContext)
  const error = fault?.field === name ? fault.message : null
  const initial = String(value ?? "")
  const shared = {
    id,
    name,
    "aria-invalid": error !== null,
    "aria-describedby": `${id}-note`,
    onChange: (event: Event) => onChange?.((event.target as HTMLInputElement).value),
  }
  const typed = { ...shared, placeholder, defaultValue: initial, spellcheck: false, autocapitalize: "off" as const }
  const control = () => {
    if (rows) return <textarea {...typed} rows={rows} />
    if (kind === "password") return <input {...typed} type="password" autocomplete="current-password" />
    if (kind === "date") return <input {...typed} type="date" max="9999-12-31" />
    if (!choices)
      return <input {...typed} type="text" inputMode={kind === "dollars" ? "decimal" : "text"} autocomplete="off" />
    return (
      <select {...shared}>
        {Object.entries(choices).map(([choice, text]) => (
          <option key={choice} value={choice} selected={choice === initial}>
            {text}
          </option>
        ))}
      </select>
    )
  }
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <div class={kind}>{control()}</div>
      <small id={`${id}-note`} class={error ? "error" : "muted"} role={error ? "alert" : undefined}>
        {error ?? hint}
      </small>
    </div>
  )
}

export const Tick = ({
  name,
  label,
  hint,
  ticked,
}: {
  name: string
  label: string
  hint?: string
  ticked?: boolean
}) => {
  const fault = useContext(FaultContext)
  const error = fault?.field === name ? fault.message : null
  return (
    <label class="tick">
      <input type="checkbox" name={name} defaultChecked={ticked} aria-invalid={error !== null} />
      <span>
        {label}
        <small class={error ? "error" : "muted"}>{error ?? hint}</small>
      </span>
    </label>
  )
}

export const Dialog = ({
  title,
  onClose,
  children,
}: {
  title: string
  onClose: () => void
  children: ComponentChildren
}) => {
  const ref = useRef<HTMLDialogElement>(null)
  const id = useId()
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null
    ref.current?.showModal()
    return () => queueMicrotask(() => opener?.focus())
  }, [])
  return (
    <dialog ref={ref} aria-labelledby={id} onClose={onClose}>
      <h2 id={id}>{visible(title)}</h2>
      {children}
    </dialog>
  )
}

interface AskProps extends Omit<FormProps, "onCancel"> {
  /** The button's content. */
  readonly opener: ComponentChildren
  readonly look?: string
  readonly title: string
}

/** A button that opens a form in a dialog, which closes once the form has gone through. */
export const Ask = ({ opener, look, title, onSubmit, ...form }: AskProps) => {
  const [open, setOpen] = useState(false)
  const close = () => setOpen(false)
  return (
    <>
      <button type="button" class={look} aria-haspopup="dialog" onClick={() => setOpen(true)}>
        {opener}
      </button>
      {open && (
        <Dialog title={title} onClose={close}>
          <Form {...form} onCancel={close} onSubmit={(values) => onSubmit(values).then(close)} />
        </Dialog>
      )}
    </>
  )
}

/** For a button that acts at once. */
export const useAttempt = () => {
  const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: false })
  const attempt = (work: () => Promise<unknown>) => {
    setState({ busy: true })
    work().then(
      () => setState({ busy: false }),
      (error) => setState({ busy: false, error: messageOf(error) }),
    )
  }
  return { ...state, attempt }
}
